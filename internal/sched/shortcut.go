package sched

import (
	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

// Under load, most jobs join a lane that is already waiting its turn, and most starts
// leave it waiting still. The verbs here do what the general ones would in just those
// cases, without working out again where the lane belongs. That is two thirds of the
// cost of a job. Each changes nothing where it does not apply, and where it does the
// schedule has nothing new for its owner to do, apart from the room that Continue frees.

// CanAppend reports whether Append applies. It needs no Advance first: of a batch's
// jobs only the first sets how long it waits, and only the last ends that wait.
func (s *Schedule) CanAppend() bool {
	l := s.only
	return s.plain && s.size+1 < s.cfg.Capacity && (l.stage == inLine || l.stage == gathering) &&
		(s.cfg.MaxWait == 0 || (l.ready.Len()+1)%s.cfg.MaxSize > 1)
}

// Append is Arrive and Join, for a job with the zero Terms.
func (s *Schedule) Append(j *Job, owner Owner) {
	l, seq := s.only, s.count()
	j.owner, j.place.Value, j.lane, j.state = owner, j, l, ready
	j.seq, j.turn, j.due, j.expires, j.deadline = seq, seq, s.now, pace.Never, pace.Never
	s.size++
	l.size++
	l.refs++
	l.ready.Set(&j.place, order.Key{Seq: seq})
}

// Join is Add, for a job that has just arrived and can go behind others in its lane.
func (s *Schedule) Join(j *Job) bool {
	l := j.lane
	if l.stage == idle || l.replanned || l.breaker.open || s.watchful ||
		s.size+1 >= s.cfg.Capacity || l.size+1 == s.cfg.KeyCapacity || s.keyFull(l) ||
		j.due > s.now || j.deadline != pace.Never || j.identity != nil && j.identity.refs > 1 ||
		j.priority > l.ready.First().Value.priority ||
		l.stage == gathering && s.fillsBatch(l.ready.Len()+1, l.bytes+int64(j.bytes)) {
		return false
	}
	s.admit(j)
	s.occupy(j)
	s.listReady(j)
	return true
}

// Covering returns the twin of a job with the given terms and no deadline, if Arrive, SetAside,
// Merge, PutBack and Free would leave the schedule as it is. Otherwise it returns nil.
func (s *Schedule) Covering(t *Terms) *Job {
	l := s.only
	if l == nil {
		e := s.keys.Get(t.Key)
		if e == nil || e.Value.lane == nil || e.Value.lane.changesPlan(t.Plan) {
			return nil
		}
		l = e.Value.lane
	}
	id := l.ids.Get(t.ID)
	if id == nil || id.waiting == nil || id.blocked.Len() > 0 || s.AnyDropped() {
		return nil
	}
	twin := id.waiting
	if twin.state == aside || twin.billed || twin.attempts > 0 || twin.deadline != pace.Never ||
		t.Priority > twin.priority || max(t.At, s.now) < twin.due || t.Bytes != twin.bytes {
		return nil
	}
	return twin
}

// Following returns the job that Continue would start, or nil if there is none or it cannot.
func (s *Schedule) Following() *Job {
	if l := s.only; s.plain && s.cfg.MaxSize == 1 && l.stage == inLine && l.ready.Len() > 1 {
		return l.ready.First().Value
	}
	return nil
}

// Continue is Conclude and Start, for an attempt that has succeeded. It makes a the
// attempt at j, which is from Following. End comes next, for the job that a had.
func (s *Schedule) Continue(a *Attempt, j *Job) {
	a.Jobs[0] = j
	s.run(j)
}
