package pool

import (
	"time"
)

// A tally is the running totals behind Stats.
type tally struct {
	accepted, rejected, merged   int64
	succeeded, failed, withdrawn int64
	retried, expired, shed       int64

	bottleneck bottleneck
	since      time.Duration
	held       [byWorkers + 1]time.Duration
}

// A bottleneck is what keeps waiting jobs from starting.
type bottleneck uint8

const (
	byNothing bottleneck = iota
	byRate
	byWorkers
)

func (t *tally) turnTo(b bottleneck, now time.Duration) {
	t.held[t.bottleneck] += now - t.since
	t.bottleneck, t.since = b, now
}
