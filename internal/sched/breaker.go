package sched

import (
	"time"

	"github.com/drip/drip/internal/pace"
)

// A breaker stops a lane whose attempts keep failing. While it is open, one job
// goes through after each cooldown, as a probe.
type breaker struct {
	failures  int // in a row
	open      bool
	probeAt   time.Duration // the end of the cooldown
	probing   bool          // a probe is running
	closings  int           // how often a probe has closed it
	relapsing bool          // a probe has closed it, and nothing has succeeded since
}

// barred reports whether the lanes in a line must wait for a probe to end. Probes may
// hang, so they get only half the workers.
func (s *Schedule) barred(line *line) bool {
	return line.probes && s.probes >= max(s.cfg.Workers/2, 1)
}

func (s *Schedule) barredLanes() (n int) {
	for _, line := range s.lines {
		if s.barred(line) {
			n += line.Len()
		}
	}
	return n
}

// judgeBreaker records how an attempt went. One that began before the breaker
// opened has no say, even if it has closed again since.
func (s *Schedule) judgeBreaker(a *Attempt, o Outcome) {
	l, probe := a.lane, a.probe
	b := &l.breaker
	if probe {
		s.probes--
	}
	switch {
	case b.open && !probe, a.closings != b.closings:
	case o.Served:
		s.closeBreaker(l)
		b.relapsing = probe
	case probe:
		b.probing, b.probeAt = false, pace.Add(s.now, s.cfg.Cooldown)
	case o.Failed:
		if b.failures++; b.failures >= s.cfg.Failures {
			b.open, b.probeAt = true, pace.Add(s.now, s.cfg.Cooldown)
			if b.relapsing { // a new job works where old ones fail, so the fault may be in those jobs
				b.probeAt = s.now
			}
			s.broken++
			l.voidBill()
		}
	}
}

func (s *Schedule) closeBreaker(l *lane) {
	if l.breaker.open {
		s.broken--
		l.breaker.closings++
	}
	l.breaker = breaker{closings: l.breaker.closings}
}
