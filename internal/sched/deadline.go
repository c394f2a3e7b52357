package sched

import (
	"slices"
	"time"

	"github.com/drip/drip/internal/pace"
)

// Close refuses the blocked jobs, ends every pause, and from now on drops each job
// that a delay, a hold or a breaker keeps from starting before the horizon.
func (s *Schedule) Close(horizon time.Duration) {
	s.closed, s.horizon = true, min(s.horizon, horizon)
	for _, l := range s.lanes() {
		l.paused = false
		for _, j := range slices.Concat(slices.Collect(l.blocked.All()), slices.Collect(l.merging.All())) {
			s.drop(j, Closed)
		}
		for _, j := range l.appendWaiting(nil) {
			if j.Waiting() && s.hopeless(j) == Closed {
				s.drop(j, Closed)
			}
		}
		s.place(l)
	}
}

// TooLate reports whether j, which has just arrived, could not start before its deadline.
func (s *Schedule) TooLate(j *Job) bool {
	if j.deadline == pace.Never {
		return false
	}
	start := s.opensAt(j.lane)
	if twin := s.Twin(j); twin != nil && twin.backingOff { // a merge keeps the backoff
		start = max(start, twin.due)
	}
	return s.misses(j, start)
}

// hopeless returns why j, which is waiting, can never start, or zero.
func (s *Schedule) hopeless(j *Job) Reason {
	if !s.closed && min(j.expires, j.deadline) == pace.Never {
		return 0
	}
	switch start := max(j.due, s.opensAt(j.lane)); {
	case j.expires <= s.now:
		return Expired
	case s.closed && start >= s.horizon:
		return Closed
	case s.misses(j, start):
		return TooLate
	}
	return 0
}

// misses reports whether a start that is still to come would be too late for j's caller.
func (s *Schedule) misses(j *Job, start time.Duration) bool {
	return j.deadline != pace.Never && start > s.now && start >= j.deadline
}

// opensAt returns a time before which l starts nothing, whatever happens. A rate
// is no part of it, since a rate can be raised.
func (s *Schedule) opensAt(l *lane) time.Duration {
	if l.shut {
		return pace.Never
	}
	return max(l.bucket().HeldUntil(), l.breaker.probeAt)
}

// dropHopeless drops the jobs that l will open too late for.
func (s *Schedule) dropHopeless(l *lane) {
	opens := s.opensAt(l)
	if s.closed && opens >= s.horizon {
		for _, j := range l.appendWaiting(nil) {
			if j.Waiting() {
				s.drop(j, Closed)
			}
		}
	}
	for l.deadlines.Len() > 0 && s.misses(l.deadlines.First(), opens) {
		s.drop(l.deadlines.First(), TooLate)
	}
}
