package sched

import (
	"slices"
	"time"

	"github.com/drip/drip/internal/pace"
)

// A Drop is a job that the schedule has let go of. It has yet to be freed.
type Drop struct {
	Job *Job
	Why Reason
}

// A Reason is why a job was dropped.
type Reason uint8

// The reasons. The last three apply to blocked jobs too.
const (
	Expired  Reason = iota + 1 // it reached MaxAge
	Shed                       // it made room for another
	TooLate                    // it cannot start before its deadline
	Closed                     // it cannot start before the horizon
	TryAgain                   // it was blocked, and may now find a job to merge with
)

// Arrive sets up j, which is inside owner and not yet admitted. Add, Block, Merge or Free comes next.
func (s *Schedule) Arrive(j *Job, owner Owner, t *Terms) {
	l := s.only
	if l == nil {
		if l = s.laneOf(t.Key); !t.StalePlan || l.key.Value.peakBurst == 0 {
			s.replan(l, t.Plan)
		}
	}
	l.refs++
	j.owner, j.place.Value, j.lane, j.seq = owner, j, l, s.count()
	j.priority, j.bytes, j.due, j.deadline = t.Priority, t.Bytes, t.At, t.Deadline
	if j.deadline == 0 {
		j.deadline = pace.Never
	}
	if t.ID != "" {
		s.identify(j, t.ID)
	}
}

// Add admits j, which has just arrived or is blocked.
func (s *Schedule) Add(j *Job) {
	if j.state == blocked {
		s.unblock(j)
	}
	s.admit(j)
	if s.cfg.MaxAge > 0 {
		j.expires = pace.Add(j.due, s.cfg.MaxAge)
	}
	s.enter(j)
}

func (s *Schedule) admit(j *Job) {
	s.admitted++
	j.lane.lastAdmitted, j.due, j.expires = s.admitted, max(j.due, s.now), pace.Never
}

// Withdraw takes out j, which is waiting. It has yet to be freed.
func (s *Schedule) Withdraw(j *Job) {
	s.leave(j)
	j.state = ended
	s.place(j.lane)
}

// Free forgets j, which has ended and been reported, or was never admitted.
func (s *Schedule) Free(j *Job) {
	l := j.lane
	moves := j.state == blocked || l.replanned || s.cfg.Ordered
	switch j.state {
	case blocked:
		s.unblock(j)
	case ended:
		l.out--
	}
	if j.identity != nil {
		s.wakeTwin(j.identity)
		s.anonymize(j)
	}
	marks := j.marks
	*j = Job{}
	j.marks = marks
	if l.refs--; moves || l.refs == 0 {
		s.place(l)
	}
}

// AnyDropped reports whether TakeDropped has anything to give.
func (s *Schedule) AnyDropped() bool { return len(s.dropped) > 0 }

// TakeDropped returns the jobs dropped since it was last called, in order.
func (s *Schedule) TakeDropped() (dropped []Drop) {
	dropped, s.dropped = s.dropped, nil
	return dropped
}

// AllWaiting returns the jobs that may be withdrawn, in no order.
func (s *Schedule) AllWaiting() []*Job {
	jobs := make([]*Job, 0, s.size)
	for _, l := range s.lanes() {
		jobs = l.appendWaiting(jobs)
	}
	return jobs
}

func (l *lane) appendWaiting(jobs []*Job) []*Job {
	jobs = slices.AppendSeq(jobs, l.ready.All())
	jobs = slices.AppendSeq(jobs, l.behind.All())
	return slices.AppendSeq(jobs, l.delayed.All())
}

// enter gives j room and makes it wait. It reports false if j was dropped at once.
func (s *Schedule) enter(j *Job) bool {
	s.occupy(j)
	stays := s.file(j)
	if j.identity != nil {
		s.wakeTwin(j.identity)
	}
	if s.size >= s.cfg.Capacity {
		s.flushBatches()
	}
	return stays
}

func (s *Schedule) occupy(j *Job) {
	s.size++
	j.lane.size++
	if j.identity != nil {
		j.identity.waiting = j
	}
}

// file puts j, which has room, in every list that it belongs in. It reports false
// if j was dropped at once.
func (s *Schedule) file(j *Job) bool {
	s.list(j)
	s.watch(j)
	if why := s.hopeless(j); why != 0 {
		s.drop(j, why)
		return false
	}
	s.place(j.lane)
	return true
}

// leave frees the room of j, which is waiting. It is then out of its lane until Retry or Free.
func (s *Schedule) leave(j *Job) {
	s.unlist(j)
	if j.marks != nil {
		s.unwatch(j)
	}
	s.size--
	j.lane.size--
	j.lane.out++
	if j.identity != nil {
		j.identity.waiting = nil
	}
}

func (s *Schedule) drop(j *Job, why Reason) {
	l, leads := j.lane, s.cfg.Ordered && j.runs > 0
	s.dropped = append(s.dropped, Drop{j, why})
	if j.state == blocked {
		s.unblock(j)
		s.place(l)
		return
	}
	s.Withdraw(j)
	if why == Closed && leads && !l.shut { // nothing may overtake it, even after a restart
		l.shut = true
		s.dropHopeless(l)
	}
}

// Retry sends j, whose attempt has been concluded, back to wait until the given
// time. If the attempt does not count, j has it back. Retry reports false if j was
// dropped at once. No other job with j's ID may be waiting: see Absorb.
func (s *Schedule) Retry(j *Job, at time.Duration, counts bool) bool {
	s.stopRunning(j)
	j.lane.out--
	j.due, j.backingOff = max(at, s.now), true
	if !counts {
		j.attempts = max(j.attempts-1, 0)
	}
	if !s.cfg.Ordered {
		j.turn = 0
	}
	return s.enter(j)
}
