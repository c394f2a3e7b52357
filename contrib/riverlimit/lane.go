package riverlimit

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/riverqueue/river/rivertype"

	"github.com/drip/drip/ticker"
)

const (
	// A job is snoozed for firstSpread at most, beyond any hold. That doubles each
	// time, up to lastSpread, so a wrong guess at the rate never costs much.
	firstSpread, lastSpread = 5 * time.Second, time.Hour

	maxHold = 10 * 365 * 24 * time.Hour // so that adding to it cannot overflow
)

// A lane is what this process knows of one key.
type lane struct {
	limiter ticker.Limiter // nil if the key has no limit
	used    time.Time      // guarded by lanes
	outage  outage

	mu         sync.Mutex
	waiting    int // jobs inside the limiter
	heldUntil  time.Time
	lastReturn time.Time // of the jobs snoozed so far
}

// wait takes permits, outside any hold, or fails within most.
func (l *lane) wait(ctx context.Context, permits int, most time.Duration) error {
	deadline := time.Now().Add(most)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for {
		if held := l.heldFor(); held > time.Until(deadline) {
			return context.DeadlineExceeded
		} else if held > 0 {
			select {
			case <-time.After(held):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		// Permits that come during a hold are dropped, or its end would release them together.
		if err := l.take(ctx, permits); err != nil || l.heldFor() <= 0 {
			return err
		}
	}
}

func (l *lane) take(ctx context.Context, permits int) error {
	if l.limiter == nil {
		return nil
	}
	l.count(1)
	defer l.count(-1)
	return matchable(l.limiter.WaitN(ctx, permits))
}

func (l *lane) count(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting += n
}

// snooze returns how long job should stay away.
//
// A Limiter does not tell its rate. But it turned job away because its line is at
// least lineLength long, so the jobs of ours in that line show how fast ours get
// through at best. Snoozed jobs are booked to return at that pace.
func (l *lane) snooze(job *rivertype.JobRow, lineLength time.Duration) time.Duration {
	var metadata struct{ Snoozes uint }
	_ = json.Unmarshal(job.Metadata, &metadata) // River's own count; without it, this is the first
	spread := min(firstSpread<<min(metadata.Snoozes, 10), lastSpread)

	l.mu.Lock()
	defer l.mu.Unlock()
	held := max(time.Until(l.heldUntil), 0)
	turn := max(time.Until(l.lastReturn), held) + min(lineLength/time.Duration(l.waiting+1), maxHold)
	if turn > held+spread {
		return held + spread - rand.N(spread/2)
	}
	l.lastReturn = time.Now().Add(turn)
	return turn
}

// hold stops the key for d, and tells a limiter that can pass that on, as redislimit's can.
func (l *lane) hold(ctx context.Context, d time.Duration) error {
	l.mu.Lock()
	if until := time.Now().Add(min(d, maxHold)); until.After(l.heldUntil) {
		l.heldUntil = until
	}
	l.mu.Unlock()
	if shared, ok := l.limiter.(interface {
		Hold(ctx context.Context, d time.Duration) error
	}); ok {
		return shared.Hold(ctx, d)
	}
	return nil
}

func (l *lane) heldFor() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Until(l.heldUntil)
}
