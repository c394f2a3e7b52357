package sched

import (
	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

// An identity is what the jobs of one lane that have one ID share. Such jobs are
// twins. At most one of them waits, and at most one runs.
type identity struct {
	id      string
	refs    int
	waiting *Job
	running bool
	blocked order.Queue[*Job] // in order of arrival
}

// Twin returns the waiting job that j should merge with, or nil.
func (s *Schedule) Twin(j *Job) *Job {
	if j.identity == nil {
		return nil
	}
	return j.identity.waiting
}

// Aside reports whether j has been set aside.
func (j *Job) Aside() bool { return j.state == aside }

// SetAside keeps j, which is waiting, from starting or leaving until PutBack. It keeps its room.
func (s *Schedule) SetAside(j *Job) {
	s.unlist(j)
	s.unwatch(j)
	j.state = aside
	s.aside++
	j.lane.aside++
	s.place(j.lane)
}

// PutBack undoes SetAside. j has its old place again.
func (s *Schedule) PutBack(j *Job) {
	s.unlist(j)
	s.file(j)
}

// Merge folds an arrival into its twin, which has been set aside and now has the
// given size. The twin keeps the earlier place, and any backoff. The arrival has
// yet to be freed.
func (s *Schedule) Merge(twin, arrival *Job, bytes int) {
	if due := max(arrival.due, s.now); due < twin.due && !twin.backingOff {
		twin.due = due
		if s.cfg.MaxAge > 0 {
			twin.expires = min(twin.expires, pace.Add(due, s.cfg.MaxAge))
		}
	}
	twin.takeOver(arrival, bytes)
}

// Absorb folds twin, which has been set aside, into j, which is about to be retried
// and now has the given size. The twin has ended, and has yet to be freed.
func (s *Schedule) Absorb(j, twin *Job, bytes int) {
	j.takeOver(twin, bytes)
	s.Withdraw(twin)
}

// takeOver makes j stand for a newer job too. Its attempts start again.
func (j *Job) takeOver(newer *Job, bytes int) {
	j.priority, j.deadline = max(j.priority, newer.priority), max(j.deadline, newer.deadline)
	j.bytes, j.attempts = bytes, 0
}

func (s *Schedule) identify(j *Job, id string) {
	if j.identity = j.lane.ids.Get(id); j.identity == nil {
		j.identity = s.spareIDs.Get()
		j.identity.id = id
		j.lane.ids.Put(id, j.identity)
	}
	j.identity.refs++
}

func (s *Schedule) anonymize(j *Job) {
	id := j.identity
	j.identity = nil
	if id.refs--; id.refs == 0 {
		j.lane.ids.Delete(id.id)
		*id = identity{}
		s.spareIDs.Put(id)
	}
}

// wakeTwin sends the first blocked job of id round again, if what it waits for has
// changed. However that arrival ends, it wakes the next, so they merge in order.
func (s *Schedule) wakeTwin(id *identity) {
	first := id.blocked.First()
	if first == nil || id.waiting != nil && id.waiting.state == aside {
		return
	}
	if j := first.Value; j.awaitsTwin || id.waiting != nil {
		s.drop(j, TryAgain)
		s.anonymize(j) // or freeing it would wake the next too soon
	}
}
