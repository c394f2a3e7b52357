package pool

import (
	"context"
	"fmt"
	"slices"
	"time"
)

var errNotIdleInTime = fmt.Errorf("drip: the jobs that are left fall due after the deadline: %w", context.DeadlineExceeded)

// An idleWaiter is a call of WaitIdle.
type idleWaiter struct {
	deadline time.Duration
	answer   chan error
}

// WaitIdle waits until no job is waiting, delayed, running or being reported, or until ctx
// ends. If all that is left falls due after ctx's deadline, it returns at once, with an
// error that matches context.DeadlineExceeded. Meanwhile, whenever nothing is running,
// a batch does not wait for more jobs. The pool stays open.
func (p *Pool[T]) WaitIdle(ctx context.Context) error {
	w := idleWaiter{p.clock.Deadline(ctx), make(chan error, 1)}
	p.lock()
	p.setIdleWaiters(append(p.idleWaiters, w))
	p.answerIdleWaiters()
	p.unlock()
	select {
	case err := <-w.answer:
		return err
	case <-ctx.Done():
	}
	p.lock()
	p.setIdleWaiters(slices.DeleteFunc(p.idleWaiters, func(o idleWaiter) bool { return o == w }))
	p.unlock()
	if len(w.answer) > 0 && <-w.answer == nil {
		return nil
	}
	return ctx.Err()
}

func (p *Pool[T]) answerIdleWaiters() {
	empty, until := p.jobs.Empty(), p.jobs.IdleUntil()
	if until == 0 {
		return
	}
	p.setIdleWaiters(slices.DeleteFunc(p.idleWaiters, func(w idleWaiter) bool {
		switch {
		case empty:
			w.answer <- nil
		case until > w.deadline:
			w.answer <- errNotIdleInTime
		default:
			return false
		}
		return true
	}))
}

func (p *Pool[T]) setIdleWaiters(waiters []idleWaiter) {
	p.idleWaiters = waiters
	p.jobs.SetAwaited(len(waiters) > 0)
}
