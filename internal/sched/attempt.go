package sched

import (
	"time"

	"github.com/drip/drip/internal/pace"
)

// An Attempt is the jobs of one lane that run together: usually one. Its memory can be used again.
type Attempt struct {
	Jobs []*Job
	Bill *Bill // nil in a pool without quotas

	lane     *lane
	probe    bool
	closings int // of its lane's breaker, when it began
	trial    trial
}

// An Outcome is what an attempt says about the server behind its lane. The zero Outcome says nothing.
type Outcome struct {
	Served    bool // a job succeeded
	Failed    bool // a job failed in a way that an outage would explain
	TimedOut  bool
	Throttled bool
	Hold      time.Duration
}

// Next returns the first job of the attempt that would start now, or nil. That
// attempt lacks only a worker and the pool's permit.
func (s *Schedule) Next() *Job {
	if l := s.nextLane(); l != nil {
		return s.front(l)
	}
	return nil
}

func (s *Schedule) nextLane() *lane {
	if len(s.lines) > 1 {
		l, _ := s.survey()
		return l
	}
	if first := s.lines[0].First(); first != nil {
		return first.Value
	}
	return nil
}

// Start begins the attempt that Next has found, and fills in a.
func (s *Schedule) Start(a *Attempt) {
	l := s.nextLane()
	l.bucket().Take(s.now, 1)
	if l.bill != nil {
		s.spend(l)
	}
	s.begin(l, a)
	if s.cfg.AdaptRate || s.cfg.AdaptWorkers {
		a.trial = s.beginTrial(l)
	}
	s.place(l)
}

// HasFailed reports whether an attempt could not be priced or paid for.
func (s *Schedule) HasFailed() bool { return s.failed.Len() > 0 }

// StartFailed begins that attempt, which takes no permit, and fills in a. Its Bill has the error.
func (s *Schedule) StartFailed(a *Attempt) {
	l := s.failed.First().Value
	s.begin(l, a)
	s.place(l)
}

func (s *Schedule) begin(l *lane, a *Attempt) {
	a.lane, a.Bill, a.probe, a.closings = l, l.bill, l.breaker.open, l.breaker.closings
	if b := l.bill; b != nil && (s.ledger.priced || b.Err != nil) {
		a.Jobs = append(a.Jobs[:0], b.jobs...)
	} else {
		a.Jobs = s.cut(l, a.Jobs[:0])
	}
	l.voidBill()
	for _, j := range a.Jobs {
		s.run(j)
	}
	l.running++
	if a.probe {
		s.probes++
	}
	l.halvedTo, l.breaker.probing = 0, a.probe
	l.queue.Remove(&l.place) // it has had its turn
}

func (s *Schedule) run(j *Job) {
	s.leave(j)
	j.state = running
	j.attempts++
	j.runs++
	s.running++
	j.lane.runningJobs++
	if j.identity != nil {
		j.identity.running = true
	}
}

// Conclude records how an attempt went. Retry or End comes next, for each of its jobs.
func (s *Schedule) Conclude(a *Attempt, o Outcome) {
	l := a.lane
	l.running--
	if a.Bill != nil {
		s.learnCost(l, a.Bill)
	}
	if o.Hold == 0 && l.stage != crowded && s.cfg.Failures == 0 && !s.cfg.AdaptRate && !s.cfg.AdaptWorkers {
		return // the lane has no use for the news
	}
	if s.cfg.AdaptRate || s.cfg.AdaptWorkers {
		s.endTrial(l, a.trial, o)
	}
	if s.cfg.Failures > 0 {
		s.judgeBreaker(a, o)
	}
	if o.Hold > 0 {
		s.hold(l, pace.Add(s.now, o.Hold))
	}
	if o.Hold > 0 || l.breaker.open {
		s.dropHopeless(l)
	}
	s.place(l)
}

// Hold imposes the hold that an attempt asks for, ahead of Conclude.
func (s *Schedule) Hold(a *Attempt, d time.Duration) {
	s.hold(a.lane, pace.Add(s.now, d))
	s.dropHopeless(a.lane)
	s.place(a.lane)
}

// hold keeps l from starting anything before the given time, or the end of a longer hold.
func (s *Schedule) hold(l *lane, until time.Duration) {
	keep := l.bucket().Burst()
	if s.cfg.AdaptRate { // a burst would only be refused again
		keep = 1
	}
	l.bucket().Hold(until, keep)
	s.heldUntil = max(s.heldUntil, until)
}

// End records that j, whose attempt has been concluded, will not run again. It has yet to be freed.
func (s *Schedule) End(j *Job) {
	s.stopRunning(j)
	j.state = ended
}

func (s *Schedule) stopRunning(j *Job) {
	s.running--
	j.lane.runningJobs--
	if j.identity != nil {
		s.releaseID(j)
	}
}

// releaseID lets the job that has been waiting behind j go.
func (s *Schedule) releaseID(j *Job) {
	j.identity.running = false
	if twin := j.identity.waiting; twin != nil && twin.state == behind {
		s.unlist(twin)
		s.list(twin)
		s.place(j.lane)
	}
}
