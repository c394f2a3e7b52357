package sched

import (
	"time"

	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

const (
	// sweepEvery lets one wake-up forget many keys.
	sweepEvery = 100 * time.Millisecond

	// memory is how long an idle lane keeps its failures and what it has learned.
	memory = 10 * time.Minute
)

// A Plan is a key's own limit. The zero Plan leaves the limit as it is.
type Plan struct {
	Rate  pace.Rate
	Burst int64
}

// A key is the little that outlasts a lane: enough to keep a key that comes back
// early from getting a fresh burst, or escaping a hold.
type key struct {
	bucket    pace.Bucket
	peakBurst int64 // the largest that it has had; zero until it has had a plan
	lane      *lane // nil while the key is only refilling
}

// Pause stops or restarts one key. It has no effect once the schedule is closed.
func (s *Schedule) Pause(name string, paused bool) {
	if !s.closed && (s.cfg.Keyed || name == "") {
		l := s.laneOf(name)
		l.paused = paused
		s.place(l)
	}
}

// Replan changes the limit of a key, if the key is known.
func (s *Schedule) Replan(name string, plan Plan) {
	if s.keys.Get(name) != nil {
		l := s.laneOf(name)
		s.replan(l, plan)
		s.place(l)
	}
}

// laneOf returns a key's lane, which lasts at least until it is next placed.
func (s *Schedule) laneOf(name string) *lane {
	e := s.keys.Get(name)
	if e == nil {
		e = s.keys.Add(name)
		e.Value.bucket = pace.NewBucket(pace.Unlimited, 1)
	}
	if e.Value.lane == nil {
		s.keys.Keep(e)
		l := s.spareLanes.Get()
		n := order.Node[*lane]{Value: l}
		l.key, l.place, l.wake, l.atDoor, l.atShed, l.atPricing = e, n, n, n, n, n
		l.idleSince = pace.Never
		l.tuning.plan = e.Value.bucket.Rate()
		// A newcomer goes ahead of the keys that fill the pool, but not ahead of one that they starve.
		l.lastAdmitted = s.admitted - int64(s.cfg.Capacity)
		s.stages[idle]++
		e.Value.lane = l
	}
	return e.Value.lane
}

func (l *lane) changesPlan(plan Plan) bool {
	return plan.Burst > 0 && (l.key.Value.peakBurst == 0 || plan != Plan{l.tuning.plan, l.bucket().Burst()})
}

func (s *Schedule) replan(l *lane, plan Plan) {
	if !l.changesPlan(plan) {
		return
	}
	k := &l.key.Value
	if k.peakBurst == 0 {
		k.bucket = pace.NewBucket(plan.Rate, plan.Burst)
	}
	l.tuning.plan, k.peakBurst, l.replanned = plan.Rate, max(k.peakBurst, plan.Burst), true
	s.retune(l)
	k.bucket.SetBurst(s.now, plan.Burst)
}

// keptUntil returns how long l, which has no jobs, is worth keeping for what it knows
// of its server. When that time is up it forgets, and keptUntil returns pace.Never.
func (s *Schedule) keptUntil(l *lane) time.Duration {
	if l.breaker.failures == 0 && !l.tuning.learned() {
		return pace.Never
	}
	l.idleSince = min(l.idleSince, s.now)
	if until := l.idleSince + memory; until > s.now {
		return until
	}
	s.closeBreaker(l)
	l.tuning = tuning{plan: l.tuning.plan}
	s.retune(l)
	return pace.Never
}

// retire lets go of l. Its key stays until a new one would be no better off.
func (s *Schedule) retire(l *lane) {
	e := l.key
	s.stages[idle]--
	*l, e.Value.lane = lane{ids: l.ids}, nil
	s.spareLanes.Put(l)
	if full := e.Value.bucket.Due(e.Value.peakBurst); full <= s.now {
		s.keys.Forget(e)
	} else {
		s.keys.ForgetAt(e, pace.Add(full-1, sweepEvery-(full-1)%sweepEvery))
	}
}

func (s *Schedule) lanes() (lanes []*lane) {
	for e := range s.keys.All() {
		if e.Value.lane != nil {
			lanes = append(lanes, e.Value.lane)
		}
	}
	return lanes
}
