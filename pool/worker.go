package pool

import (
	"context"
	"errors"
	"log/slog"
)

// A worker alternates between next, which holds the pool's lock, and perform,
// which runs the user's code. It ends when the pool finishes or shrinks.
type worker[T any] struct {
	p      *Pool[T]
	called bool // it answers for crew.called
	inUser bool // it is inside perform
	task[T]
}

// A task is what a worker is doing, and how that went.
type task[T any] struct {
	step    step
	job     *job[T] // from the start of an attempt until it is settled
	value   T       // a copy, for the steps in which the worker does not own the job
	payment payment
	err     error
	verdict verdict
}

type step uint8

const (
	seeking   step = iota
	paying         // in a Cost or a Limiter
	handling       // in the handler
	judging        // deciding on a retry
	reporting      // in OnDone
)

// work is the one worker loop.
func (w *worker[T]) work() {
	defer w.p.goroutines.Done()
	defer w.rescue()
	for w.next() {
		w.inUser = true
		w.perform()
		w.inUser = false
	}
}

// next records the outcome of w's step, and waits until it has another. It
// reports false if w is to end.
func (w *worker[T]) next() bool {
	p := w.p
	p.mu.Lock()
	defer p.unlock()
	switch w.step {
	case paying:
		w.endPayment()
	case handling, judging:
		w.settle()
	case reporting:
		w.release()
	}
	for w.step == seeking {
		if w.called {
			w.called, p.crew.called = false, false
		}
		if p.phase == finished || p.crew.alive > p.crew.size {
			p.crew.alive--
			return false
		}
		if p.leader.waiting {
			w.park()
		} else if j := p.choose(); j != nil {
			w.lead(j)
		} else {
			w.park()
		}
	}
	return true
}

func (w *worker[T]) park() {
	w.p.crew.idle++
	w.p.unlock()
	<-w.p.turns
	w.p.mu.Lock()
	w.called = true
}

func (w *worker[T]) perform() {
	switch w.step {
	case paying:
		w.err = w.pay()
	case handling:
		if w.err = w.attempt(); w.err == nil {
			return
		}
		w.step = judging
		fallthrough
	case judging:
		w.judge()
	case reporting:
		w.report()
	}
}

// rescue turns a panic or a Goexit in the user's code into the outcome of the
// step, and carries on in a new goroutine, since a Goexit cannot be stopped.
func (w *worker[T]) rescue() {
	if !w.inUser {
		return
	}
	w.inUser = false
	crash := newPanicError(recover())
	switch w.step {
	case reporting:
		slog.Error("drip: OnDone did not return", "err", crash, "stack", string(crash.Stack))
	case judging:
		w.err = errors.Join(crash, w.err)
	default:
		w.err = crash
	}
	w.p.goroutines.Add(1)
	go w.work()
}

// start begins an attempt at j, for which the pool's permit has been taken.
func (w *worker[T]) start(j *job[T]) {
	w.p.waiting.charge(j.lane)
	w.begin(j)
	w.step = handling
}

// begin moves j from the schedule to w.
func (w *worker[T]) begin(j *job[T]) {
	p := w.p
	p.waiting.remove(j)
	p.crew.busy++
	p.crew.running++
	j.lane.running++
	p.vacate(j.lane)
	j.attempts++
	j.paid = 0
	w.job = j
}

// attempt calls the handler, with the context that the job calls for.
func (w *worker[T]) attempt() error {
	p, j := w.p, w.job
	ctx := p.ctx
	if j.caller != nil {
		both, cancel := context.WithCancelCause(context.WithValue(j.values, ownerKey{}, p.done))
		defer cancel(nil)
		defer context.AfterFunc(p.ctx, func() { cancel(ErrClosed) })()
		ctx = both
	}
	if p.cfg.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.cfg.Timeout)
		defer cancel()
	}
	if j.caller == nil {
		ctx = j.withValues(ctx)
	}
	return p.handle(ctx, j.value)
}

// release frees w for another job.
func (w *worker[T]) release() {
	w.p.crew.busy--
	w.reset()
}

func (w *worker[T]) reset() { w.task = task[T]{} }
