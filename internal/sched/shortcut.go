package sched

import "github.com/drip/drip/internal/pace"

// Under load, most jobs join a lane that is already waiting its turn, and most starts
// leave it waiting still. The verbs here do what the general ones would in just those
// cases, without working out again where the lane belongs. That is two thirds of the
// cost of a job. Each changes nothing if it reports false, and if it reports true the
// schedule has nothing new for its owner to do, apart from the room that Continue frees.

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

// Covers reports whether SetAside, Merge and PutBack would leave twin as it is, so that the arrival needs only Free.
func (s *Schedule) Covers(twin, arrival *Job) bool {
	return twin.state != aside && !twin.billed && twin.attempts == 0 &&
		!twin.lane.replanned && twin.identity.blocked.Len() == 0 &&
		arrival.priority <= twin.priority && min(arrival.deadline, twin.deadline) == pace.Never &&
		max(arrival.due, s.now) >= twin.due && arrival.bytes == twin.bytes
}

// Following returns the job that Continue would start, or nil if there is none or it cannot.
func (s *Schedule) Following() *Job {
	if l := s.only; s.bare && l.stage == inLine && l.ready.Len() > 1 {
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
