package pool

import (
	"context"
	"slices"
	"time"

	"github.com/drip/drip/internal/deadlock"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/internal/sched"
)

// idleLife is how long a worker stays idle before it ends: from one to two of these.
const idleLife = time.Second

// A worker is one goroutine of the pool. It is busy while it has an attempt. It also
// runs the pool's errands, such as waiting for a quota, and those do not count as busy.
type worker[T any] struct {
	wake      chan struct{} // nil until it has a goroutine
	called    bool          // it answers for crew.called
	dismissed bool

	origin origin
	plain  *attemptContext // shared by all its attempts that need nothing of their own

	attempt[T]
}

// An attempt is the jobs that a worker is running, and how that went.
type attempt[T any] struct {
	sched.Attempt
	jobs     []*job[T]
	progress progress
	step     step
	began    time.Duration
	callers  []context.Context // if the attempt is to end when all of these have
	holder   *deadlock.Holder  // made when its handler first has to wait for a pool

	err     error // the handler's
	took    time.Duration
	outcome sched.Outcome
	ended   []*job[T] // those that are to be reported
}

// progress is how far a worker is with its attempt.
type progress uint8

const (
	noAttempt progress = iota
	assigned           // it has one, and has yet to pick it up
	running
	settled // its jobs have been finished, or sent back to wait
)

// A step is the last one that a worker has begun of its attempt. Unlike progress, it is not under the lock.
type step uint8

const (
	taking step = iota
	handling
	judging
)

// reset empties a, and keeps its memory. The jobs that it still points to have been wiped.
func (a *attempt[T]) reset() {
	clear(a.callers)
	a.jobs, a.callers, a.ended = a.jobs[:0], a.callers[:0], a.ended[:0]
	a.progress, a.took, a.outcome = noAttempt, 0, sched.Outcome{}
	a.Bill, a.holder, a.err = nil, nil, nil
}

// A crew keeps the workers.
type crew[T any] struct {
	hire  func(*worker[T]) // gives a new worker its goroutine
	clock pace.Clock

	size   int  // the most that may be busy
	busy   int  // running an attempt, or reporting it
	called bool // a worker has been woken to look for work, and has not yet looked

	idle   []*worker[T]  // the one that has been idle longest is first
	unused int           // the fewest that have been idle since the last trim
	trimAt time.Duration // or pace.Never
}

func (c *crew[T]) hasRoom() bool { return c.busy < c.size }

// call wakes one worker to look for work. That one calls the next if there is more.
// So short jobs are run by the few workers that are awake, and cost no wake-up each.
func (c *crew[T]) call() {
	w := c.pick()
	c.called, w.called = true, true
	c.wake(w)
}

// pick returns the worker that was idle last, or a new one, for wake.
func (c *crew[T]) pick() *worker[T] {
	last := len(c.idle) - 1
	if last < 0 {
		return new(worker[T])
	}
	w := c.idle[last]
	c.idle[last], c.idle, c.unused = nil, c.idle[:last], min(c.unused, last)
	return w
}

func (c *crew[T]) wake(w *worker[T]) {
	if w.wake == nil {
		w.wake = make(chan struct{}, 1)
		c.hire(w)
	} else {
		w.wake <- struct{}{}
	}
}

// rest counts w as idle.
func (c *crew[T]) rest(w *worker[T]) {
	c.idle = append(c.idle, w)
	if len(c.idle) > 1 && c.trimAt == pace.Never {
		c.unused, c.trimAt = len(c.idle), c.clock.Now()+idleLife
	}
}

// trim dismisses the workers that have not been needed since it last did so, but keeps one.
func (c *crew[T]) trim(now time.Duration) {
	if now < c.trimAt {
		return
	}
	c.dismiss(max(min(c.unused, len(c.idle)-1), 0))
	c.unused, c.trimAt = len(c.idle), pace.Never
	if len(c.idle) > 1 {
		c.trimAt = now + idleLife
	}
}

// dismiss ends the n workers that have been idle longest.
func (c *crew[T]) dismiss(n int) {
	for _, w := range c.idle[:n] {
		w.dismissed = true
		c.wake(w)
	}
	c.idle = slices.Clone(c.idle[n:])
}
