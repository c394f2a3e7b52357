package pool

import (
	"slices"
	"time"

	"github.com/drip/drip/internal/pace"
)

// idleLife is how long a worker stays idle before it ends: from one to two of these.
const idleLife = time.Second

// workers starts a pool's workers on demand, and stops those that are not needed. How
// many may have an attempt is the schedule's affair.
type workers[T any] struct {
	start func(*worker[T]) // gives a new worker its goroutine
	clock pace.Clock

	all    map[*worker[T]]struct{}
	called bool // a worker has been woken to look for work, and has not yet looked

	idle   []*worker[T]  // the one that has been idle longest is first
	unused int           // the fewest that have been idle since the last trim
	trimAt time.Duration // or pace.Never
}

// call wakes one worker to look for work. That one calls the next if there is more.
// So short jobs are run by the few workers that are awake, and cost no wake-up each.
func (ws *workers[T]) call() {
	w := ws.pick()
	ws.called, w.called = true, true
	ws.wake(w)
}

// pick returns the worker that was idle last, or a new one, for wake.
func (ws *workers[T]) pick() *worker[T] {
	last := len(ws.idle) - 1
	if last < 0 {
		return new(worker[T])
	}
	w := ws.idle[last]
	ws.idle[last], ws.idle, ws.unused = nil, ws.idle[:last], min(ws.unused, last)
	return w
}

func (ws *workers[T]) wake(w *worker[T]) {
	if w.wake != nil {
		w.wake <- struct{}{}
		return
	}
	w.wake, ws.all[w] = make(chan struct{}, 1), struct{}{}
	ws.start(w)
}

// rest counts w as idle.
func (ws *workers[T]) rest(w *worker[T]) {
	ws.idle = append(ws.idle, w)
	if len(ws.idle) > 1 && ws.trimAt == pace.Never {
		ws.unused, ws.trimAt = len(ws.idle), ws.clock.Now()+idleLife
	}
}

// trim stops the workers that have not been needed since it last did so, but keeps one.
func (ws *workers[T]) trim(now time.Duration) {
	if now < ws.trimAt {
		return
	}
	ws.stop(max(min(ws.unused, len(ws.idle)-1), 0))
	ws.unused, ws.trimAt = len(ws.idle), pace.Never
	if len(ws.idle) > 1 {
		ws.trimAt = now + idleLife
	}
}

// stop ends the n workers that have been idle longest.
func (ws *workers[T]) stop(n int) {
	for _, w := range ws.idle[:n] {
		w.stopped = true
		delete(ws.all, w)
		ws.wake(w)
	}
	ws.idle = slices.Clone(ws.idle[n:])
}
