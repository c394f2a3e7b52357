package sched

import (
	"time"

	"github.com/drip/drip/internal/pace"
)

// A breaker stops a lane whose attempts keep failing. While it is open, one job
// goes through after each cooldown, as a probe.
type breaker struct {
	failures int // in a row
	open     bool
	probeAt  time.Duration // the end of the cooldown
	licensed bool          // counted in the schedule's probes
	probing  bool          // a probe is running
}

// mostProbes leaves workers for the healthy lanes, since a probe may hang.
func (s *Schedule[V]) mostProbes() int { return max(s.cfg.Workers/2, 1) }

// judgeBreaker records how an attempt went. While the breaker is open, only a probe has a say.
func (s *Schedule[V]) judgeBreaker(l *lane[V], probe bool, o Outcome) {
	b := &l.breaker
	switch {
	case b.open && !probe:
	case o.Served:
		s.closeBreaker(l)
	case probe:
		b.probing, b.probeAt = false, pace.Add(s.now, s.cfg.Cooldown)
	case o.Failed:
		if b.failures++; b.failures >= s.cfg.Failures {
			b.open, b.probeAt = true, pace.Add(s.now, s.cfg.Cooldown)
			s.broken++
			l.voidBill()
		}
	}
}

func (s *Schedule[V]) closeBreaker(l *lane[V]) {
	if l.breaker.open {
		s.broken--
	}
	l.breaker = breaker{licensed: l.breaker.licensed}
}

// reviewLicence counts l among the probes from when its own is next to go until it has ended.
func (s *Schedule[V]) reviewLicence(l *lane[V]) {
	b := &l.breaker
	switch needs := b.probing || b.open && l.stage > unlicensed; {
	case needs && !b.licensed:
		b.licensed = true
		s.probes++
	case !needs && b.licensed:
		b.licensed = false
		s.probes--
		s.licenseProbes()
	}
}

func (s *Schedule[V]) licenseProbes() {
	for s.probeLine.Len() > 0 && s.probes < s.mostProbes() {
		s.place(s.probeLine.First().Value)
	}
}
