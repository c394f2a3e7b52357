package sched

import (
	"time"

	"github.com/drip/drip/internal/pace"
)

// A Result is what a job's attempt says about the server behind it.
type Result uint8

// The results, from the one that says least to the one that says most. An attempt of
// several jobs has the last that any of them has.
const (
	Unknown   Result = iota // nothing: the job was cancelled, or was never sent
	Answered                // the server is alive, though the job did not succeed
	Refused                 // it asks for less
	Failed                  // an outage would explain it
	Succeeded               // it works
)

// A breaker stops the attempts at a server that keeps failing. While it is open, one
// goes through after each cooldown, as a probe.
type breaker struct {
	failures  int // in a row
	open      bool
	probeAt   time.Duration // the end of the cooldown
	probes    int           // that are running
	closings  int
	relapsing bool // a probe has closed it, and nothing has succeeded since
}

// A pass is how a breaker stood when it let an attempt through.
type pass struct {
	probe    bool
	closings int
}

// begin lets an attempt through. A probe that never answers holds back the next for one cooldown only.
func (b *breaker) begin(c *Config, now time.Duration, exempt bool) pass {
	p := pass{b.open && !exempt, b.closings}
	if p.probe {
		b.probes, b.probeAt = b.probes+1, pace.Add(now, c.Cooldown)
	}
	return p
}

// end records an attempt's result, and reports whether the attempt met an outage: the
// breaker is open now, or was at some time since the attempt began.
func (b *breaker) end(c *Config, now time.Duration, p pass, r Result) (outage bool) {
	if p.closings != b.closings {
		return true
	}
	if p.probe {
		b.probes--
	}
	switch {
	case b.open && !p.probe: // it began before the breaker opened, and has no say
	case r == Succeeded:
		b.close()
		b.relapsing = p.probe
	case p.probe && r == Answered:
		b.close()
		b.failures = c.Failures - 1
	case p.probe:
		b.probeAt = pace.Add(now, c.Cooldown)
	case r == Failed:
		if b.failures++; b.failures >= c.Failures {
			b.open, b.probeAt = true, pace.Add(now, c.Cooldown)
			if b.relapsing { // a new job works where old ones fail, so the fault may be in those jobs
				b.probeAt = now
			}
		}
	}
	return b.open
}

func (b *breaker) close() {
	if b.open {
		b.closings++
	}
	*b = breaker{closings: b.closings}
}

// opensAt returns a time before which nothing is let through, whatever happens.
func (b *breaker) opensAt() time.Duration {
	if b.probes > 0 {
		return 0
	}
	return b.probeAt
}
