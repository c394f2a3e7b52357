package sched

import (
	"time"

	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

// duplicates gives the jobs that have one ID one identity, for as long as any of them lasts.
type duplicates struct{ spare order.Spare[identity] }

func (d *duplicates) identify(j *Job, id string) {
	if j.identity = j.flow.ids.Get(id); j.identity == nil {
		j.identity = d.spare.Get()
		j.identity.id = id
		j.flow.ids.Put(id, j.identity)
	}
	j.identity.refs++
}

func (d *duplicates) forget(j *Job) {
	id := j.identity
	if id.refs--; id.refs == 0 {
		j.flow.ids.Delete(id.id)
		*id = identity{}
		d.spare.Put(id)
	}
}

// Duplicate returns the waiting job that j is to merge with, or nil.
func (j *Job) Duplicate() *Job {
	if j.identity == nil {
		return nil
	}
	return j.identity.waiting
}

// willMerge reports whether j is going to find a duplicate to merge with, and so needs no room.
func (j *Job) willMerge() bool {
	return j.identity != nil && (j.identity.waiting != nil || j.identity.admitted > 0)
}

// absorb makes j, which is waiting, stand for other too. other is a newcomer, or else an
// older job that is to be retried. Either way the attempts start again, MaxAge is
// renewed, and a backoff is kept.
func (j *Job) absorb(other *Job, c *Config, now time.Duration) {
	newerDue := max(other.due, now)
	switch {
	case other.backingOff:
		j.seq, j.history, j.position = other.seq, other.history, other.position
		j.due, j.since, j.backingOff = other.due, other.since, true
		j.history.group = nil
	case j.backingOff:
		j.born = max(j.born, min(newerDue, j.due))
	case c.Postpone > 0:
		due := min(newerDue, pace.Add(j.since, c.Postpone))
		if due > now {
			j.position = 0
		}
		if due > now || j.due > now {
			j.due = due
		}
		j.since, j.born = min(j.since, j.due), max(j.due, now)
	default:
		j.due = min(j.due, newerDue)
		j.since, j.born = min(j.since, j.due), max(j.due, now)
	}
	j.priority, j.attempts, j.fromProbe = max(j.priority, other.priority), 0, j.fromProbe || other.fromProbe
	j.alone = j.alone || other.alone
}
