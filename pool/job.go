package pool

import (
	"context"
	"errors"
	"time"

	"github.com/drip/drip/internal/deadlock"
	"github.com/drip/drip/internal/sched"
)

// A job is a request with a place in the schedule.
type job[T any] struct {
	sched.Job
	request[T]
}

// jobAt returns the job that has the given place, or nil for nil.
func jobAt[T any](place *sched.Job) *job[T] {
	if place == nil {
		return nil
	}
	return place.Owner().(*job[T])
}

// A request is a submitted value, and who wants to hear of it. The pool's lock
// guards it. While it runs, only its callers change, and the rest is its worker's.
type request[T any] struct {
	value  T
	values context.Context // the submitter's, for its values; nil if it has none

	submitted bool       // it came through Submit, so its result goes to OnDone
	callers   *caller[T] // a list; only coalescing makes it longer than one
	box       receiver   // where a handler that returns a value leaves it
	waiter    *waiter    // while its submitter waits for room

	err     error // of its last attempt, and in the end its result
	retry   bool  // that attempt is to be followed by another, after backoff
	backoff time.Duration
	requeue *requeueError // the reason, if that attempt is not to count
}

// A waiter is a submitter who waits to be admitted.
type waiter struct {
	answer chan error // has room for the one answer
	wait   *deadlock.Wait
}

// A caller waits for one job's result: it is a Do, a Call, or an item of a stream.
type caller[T any] struct {
	ctx  context.Context // nil if it never gives up
	to   receiver
	wait *deadlock.Wait

	job        *job[T] // nil once it has been answered, or has left
	prev, next *caller[T]
}

// A receiver takes a result under the pool's lock, and so never waits. box is the
// receiver in which the job's handler left its value, or nil.
type receiver interface {
	receive(box receiver, err error)
}

func (c *caller[T]) join(j *job[T]) {
	if c.job, c.next = j, j.callers; c.next != nil {
		c.next.prev = c
	}
	j.callers = c
}

func (c *caller[T]) leave() {
	if c.prev == nil {
		c.job.callers = c.next
	} else {
		c.prev.next = c.next
	}
	if c.next != nil {
		c.next.prev = c.prev
	}
	c.job, c.prev, c.next = nil, nil, nil
}

// hasContext reports whether a caller could give up on r.
func (r *request[T]) hasContext() bool { return r.callers != nil && r.callers.ctx != nil }

// abandoned reports whether everyone who wanted r has given up.
func (r *request[T]) abandoned() bool {
	if r.submitted {
		return false
	}
	for c := r.callers; c != nil; c = c.next {
		if c.ctx == nil || c.ctx.Err() == nil {
			return false
		}
	}
	return true
}

// adopt makes j answer to everyone who wanted o.
func (j *job[T]) adopt(o *job[T]) {
	j.submitted = j.submitted || o.submitted
	if j.box == nil {
		j.box = o.box
	}
	for c := o.callers; c != nil; c = o.callers {
		c.leave()
		c.join(j)
	}
}

// fail ends r for good, because a user's function failed after its attempt.
func (r *request[T]) fail(err error) { r.err, r.retry = errors.Join(err, r.err), false }
