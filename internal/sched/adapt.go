package sched

import (
	"cmp"
	"time"

	"github.com/drip/drip/internal/adapt"
	"github.com/drip/drip/internal/pace"
)

const (
	// longestGap is the slowest that a lane's rate is ever taken to be.
	longestGap = time.Minute

	// pacedFor is how long a rate that held one attempt back is taken to have held back
	// those after it, which a late timer lets go together.
	pacedFor = 5 * time.Millisecond
)

// A tuning is the part of a lane that searches for what its server can take. Each
// search is made when the lane first starts an attempt.
type tuning struct {
	plan       pace.Rate // the key's own, or unlimited
	rate       *adapt.Rate
	workers    *adapt.Workers
	rested     bool          // since its last attempt began
	pacedUntil time.Duration // attempts that begin by then were held back by the rate
}

// A trial is what the searches noted when an attempt began.
type trial struct {
	departure adapt.Departure
	start     adapt.Start
}

func (t *tuning) learned() bool {
	return t.rate != nil && !t.rate.AtCeiling() || t.workers != nil && t.workers.Learned()
}

// SetWorkers tells the schedule how many attempts the pool runs at once.
func (s *Schedule) SetWorkers(n int) {
	s.cfg.Workers = n
	s.retuneAll()
}

// SetRate tells the schedule the pool's rate.
func (s *Schedule) SetRate(r pace.Rate) {
	s.cfg.Rate = r
	s.retuneAll()
}

// LaneWorkers returns how many attempts j's lane may run at once.
func (s *Schedule) LaneWorkers(j *Job) int {
	return min(cmp.Or(s.workerLimit(j.lane), s.cfg.Workers), s.cfg.Workers)
}

// laneWorkers returns the number of workers to show for l, which leaves out the dips of a search.
func (s *Schedule) laneWorkers(l *lane) int {
	if l.tuning.workers != nil {
		return l.tuning.workers.Settled()
	}
	return s.workerCeiling()
}

// workerLimit returns the bound that l has of its own on attempts at once, or zero.
func (s *Schedule) workerLimit(l *lane) int {
	if l.tuning.workers != nil {
		return l.tuning.workers.Limit()
	}
	return s.cfg.KeyWorkers
}

func (s *Schedule) workerCeiling() int {
	return min(cmp.Or(s.cfg.KeyWorkers, s.cfg.Workers), s.cfg.Workers)
}

func (s *Schedule) rateCeiling(l *lane) pace.Rate {
	if l.tuning.plan.PerSecond() <= s.cfg.Rate.PerSecond() {
		return l.tuning.plan
	}
	return s.cfg.Rate
}

func (s *Schedule) retuneAll() {
	if s.cfg.AdaptRate || s.cfg.AdaptWorkers {
		for _, l := range s.lanes() {
			s.retune(l)
			s.place(l)
		}
	}
}

// retune gives l's searches their ceilings, and its bucket the rate that applies.
func (s *Schedule) retune(l *lane) {
	t, rate := &l.tuning, l.tuning.plan
	if t.workers != nil {
		t.workers.SetCeiling(s.workerCeiling())
	}
	if t.rate != nil {
		if t.rate.SetCeiling(s.rateCeiling(l)); !t.rate.AtCeiling() {
			rate = t.rate.Pace()
		}
	}
	l.bucket().SetRate(s.now, rate)
}

// rested notes that l has waited for its bucket, and may have been woken late.
func (s *Schedule) rested(l *lane) {
	l.bucket().Woke(s.now, 1)
	l.tuning.rested = true
}

func (s *Schedule) beginTrial(l *lane) (noted trial) {
	t := &l.tuning
	if s.cfg.AdaptRate {
		if t.rate == nil {
			t.rate = adapt.NewRate(s.rateCeiling(l), longestGap)
		}
		if t.rested {
			t.rested, t.pacedUntil = false, s.now+pacedFor
		}
		noted.departure = t.rate.Depart(s.now, s.now < t.pacedUntil)
	}
	if s.cfg.AdaptWorkers {
		if t.workers == nil {
			t.workers = adapt.NewWorkers(s.workerCeiling())
		}
		noted.start = t.workers.Start(s.now, l.running)
	}
	return noted
}

func (s *Schedule) endTrial(l *lane, noted trial, o Outcome) {
	switch search := l.tuning.rate; {
	case search == nil:
	case o.Throttled:
		if search.Refused(noted.departure) {
			s.retune(l)
			l.bucket().Hold(s.now, 0) // the server's own bucket is empty
		}
	case o.Served:
		if search.Served(noted.departure) {
			s.retune(l)
		}
	}
	switch search := l.tuning.workers; {
	case search == nil:
	case o.Served:
		search.Served(noted.start, s.now)
	case o.TimedOut:
		search.TimedOut(noted.start, s.now)
	}
}
