package sched

import "github.com/drip/drip/internal/order"

// A door is the part of a lane that decides who gets room.
type door struct {
	blocked order.Queue[*Job] // arrivals that wait for room
	merging order.Queue[*Job] // arrivals that wait for their turn to merge
	atDoor  order.Node[*lane] // in roomLine, while one is blocked and the key has room

	victims order.Queue[*Job] // waiting jobs: the lowest priority first, then the oldest
	atShed  order.Node[*lane] // in shedLine, while it has any
}

// HasRoom reports whether both the pool and j's key have room for it.
func (s *Schedule) HasRoom(j *Job) bool { return s.size < s.cfg.Capacity && !s.KeyFull(j) }

// KeyFull reports whether j's key has no room for it.
func (s *Schedule) KeyFull(j *Job) bool { return s.keyFull(j.lane) }

func (s *Schedule) keyFull(l *lane) bool {
	return s.cfg.KeyCapacity > 0 && l.size >= s.cfg.KeyCapacity
}

// NeedsNoRoom reports whether j would be the next to start if it were added, and
// the pool would still be within Capacity + Workers.
func (s *Schedule) NeedsNoRoom(j *Job) bool {
	l := j.lane
	return !s.AnyInLine() && len(s.cfg.Quotas) == 0 &&
		s.size+s.running < s.cfg.Capacity+s.cfg.Workers &&
		(!s.keyFull(l) || l.size+l.running < s.cfg.KeyCapacity+s.LaneWorkers(j)) &&
		(j.state == blocked || l.blocked.Len() == 0) &&
		l.ready.Len() == 0 && !l.paused && !l.breaker.open && !s.isCrowded(l) &&
		max(j.due, l.bucket().Due(1)) <= s.now &&
		(j.identity == nil || !j.identity.running && j.identity.waiting == nil)
}

// Block makes j, which has just arrived, wait: for its turn to merge if it has a
// twin, and otherwise for room.
func (s *Schedule) Block(j *Job) {
	j.state = blocked
	key := order.Key{Rank: s.rankInLane(j), Seq: j.seq}
	if j.identity != nil {
		j.identity.blocked.Set(&j.marked().twin, order.Key{Seq: key.Seq})
	}
	if j.awaitsTwin = s.Twin(j) != nil; j.awaitsTwin {
		j.lane.merging.Set(&j.place, key)
	} else {
		j.lane.blocked.Set(&j.place, key)
	}
	s.watch(j)
	s.place(j.lane)
	if j.identity != nil && !j.awaitsTwin {
		s.wakeTwin(j.identity)
	}
}

func (s *Schedule) unblock(j *Job) {
	if j.awaitsTwin {
		j.lane.merging.Remove(&j.place)
	} else {
		j.lane.blocked.Remove(&j.place)
	}
	if j.identity != nil {
		j.identity.blocked.Remove(&j.marks.twin)
	}
	s.unwatch(j)
	j.state = arriving
}

// AnyBlocked reports whether a job waits for the pool to have room.
func (s *Schedule) AnyBlocked() bool { return s.roomLine.Len() > 0 }

// FirstBlocked returns the blocked job that is next for the pool's room, or nil:
// that of the highest priority, from the key that has gone longest without any.
func (s *Schedule) FirstBlocked() *Job {
	for s.roomLine.Len() > 0 {
		j := s.roomLine.First().Value.blocked.First().Value
		if s.Twin(j) == nil {
			return j
		}
		s.awaitTwin(j)
	}
	return nil
}

// awaitTwin moves j, which was waiting for room, among those that wait to merge.
func (s *Schedule) awaitTwin(j *Job) {
	j.lane.blocked.Remove(&j.place)
	j.lane.merging.Set(&j.place, j.place.Key())
	j.awaitsTwin = true
	s.place(j.lane)
}

// ShedFor drops a job to make room for j. It reports false if j ranks below them all.
func (s *Schedule) ShedFor(j *Job) bool {
	from := j.lane
	if first := s.shedLine.First(); first != nil && !s.keyFull(from) {
		from = first.Value
	}
	victim := from.victim()
	if victim == nil || victim.priority > j.priority {
		return false
	}
	s.drop(victim, Shed)
	return true
}

// victim returns the job that l would shed, or nil. One that is being priced gives way
// to another of its priority, or a flood could keep every job from getting a price.
func (l *lane) victim() (victim *Job) {
	for j := range l.victims.All() {
		if victim != nil && j.priority != victim.priority {
			break
		}
		if victim = j; l.quote == nil || l.quote.jobs[0] != j {
			break
		}
	}
	return victim
}

func (s *Schedule) placeAtDoor(l *lane) {
	if first := l.blocked.First(); first == nil || s.keyFull(l) {
		s.roomLine.Remove(&l.atDoor)
	} else {
		s.roomLine.Set(&l.atDoor, order.Key{Rank: first.Value.priority, At: l.lastAdmitted, Seq: first.Key().Seq})
	}
	if first := l.victims.First(); first == nil {
		s.shedLine.Remove(&l.atShed)
	} else {
		s.shedLine.Set(&l.atShed, order.Key{Rank: first.Key().Rank, At: -int64(l.size), Seq: first.Key().Seq})
	}
}
