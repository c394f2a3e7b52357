package sched

import (
	"time"

	"github.com/drip/drip/internal/keyed"
	"github.com/drip/drip/internal/pace"
)

// shownDigits is the least count with which a learned rate is shown, so that it reads well.
const shownDigits = 100

// Counts are the jobs and keys of a whole schedule.
type Counts struct {
	Waiting, Delayed, Running int
	Keys, BreakersOpen        int
}

// Counts returns the present counts. It takes constant time.
func (s *Schedule) Counts() Counts {
	c := Counts{Waiting: s.size - s.delayed, Delayed: s.delayed, Running: s.running, BreakersOpen: s.broken}
	if s.cfg.Keyed {
		c.Keys = s.keys.Len()
	}
	return c
}

// Empty reports whether no job is waiting, in any way.
func (s *Schedule) Empty() bool { return s.size == 0 }

// AnyDue reports whether a waiting job has fallen due.
func (s *Schedule) AnyDue() bool { return s.size > s.delayed }

// AnyInLine reports whether a lane has nothing of its own to wait for.
func (s *Schedule) AnyInLine() bool {
	return s.stages[inLine] > 0 && (s.probes == 0 || s.stages[inLine] > s.barredLanes())
}

// AnyPaced reports whether a lane waits for its rate, a hold, a breaker or its own quota.
func (s *Schedule) AnyPaced() bool { return s.stages[resting]+s.stages[paying] > 0 }

// AnyCrowded reports whether a lane waits for one of its own attempts to end, or for another's probe to.
func (s *Schedule) AnyCrowded() bool { return s.stages[crowded]+s.barredLanes() > 0 }

// A KeyState is one key at one instant.
type KeyState struct {
	Key                       string
	Waiting, Delayed, Running int
	Workers                   int
	Rate                      pace.Rate // its own, or what has been learned
	Paused, BreakerOpen       bool
	HeldFor                   time.Duration
}

// Keys returns the state of every key that is known, in no order.
func (s *Schedule) Keys() []KeyState {
	states := make([]KeyState, 0, s.keys.Len())
	for e := range s.keys.All() {
		states = append(states, s.stateOf(e))
	}
	return states
}

func (s *Schedule) stateOf(e *keyed.Entry[key]) KeyState {
	bucket, l := &e.Value.bucket, e.Value.lane
	k := KeyState{Key: e.Key, Rate: bucket.Rate(), HeldFor: max(bucket.HeldUntil()-s.now, 0)}
	if l == nil {
		k.Workers = s.workerCeiling()
		return k
	}
	k.Waiting, k.Delayed, k.Running = l.size-l.delayed.Len(), l.delayed.Len(), l.runningJobs
	k.Workers, k.Paused, k.BreakerOpen = s.laneWorkers(l), l.paused, l.breaker.open
	if l.tuning.rate != nil {
		k.Rate = l.tuning.rate.Rounded(shownDigits)
	}
	return k
}
