package pool

import (
	"context"
	"time"
)

// Submit adds a job, waiting for room if need be. ctx bounds only that wait: its
// values reach the handler, but its end does not. If Submit returns an error, the
// job was not accepted and will never run; a ctx that has already ended is one.
//
// Given the context of one of this pool's own handlers, Submit returns [ErrFull]
// and does not wait, since the room it waited for might never come.
func (p *Pool[T]) Submit(ctx context.Context, job T) error {
	return p.submit(ctx, &arrival[T]{request: request[T]{value: job, values: p.valuesOf(ctx)}}, true)
}

// TrySubmit is like Submit, but returns [ErrFull] where Submit would wait.
func (p *Pool[T]) TrySubmit(ctx context.Context, job T) error {
	return p.submit(ctx, &arrival[T]{request: request[T]{value: job, values: p.valuesOf(ctx)}}, false)
}

// SubmitAt is like Submit, but the job joins the line only at the given time.
// Until then it counts against Capacity, and needs no worker or goroutine.
func (p *Pool[T]) SubmitAt(ctx context.Context, job T, at time.Time) error {
	a := arrival[T]{request: request[T]{value: job, values: p.valuesOf(ctx)}, at: p.waiting.clock.At(at)}
	return p.submit(ctx, &a, true)
}

// Do submits a job and returns its result, which does not go to OnDone.
//
// ctx covers the whole job. When it ends, Do returns its error at once: a waiting
// job is withdrawn and spends no permit, and a running one has its context
// cancelled and is not retried. If the pool hands the job back, Do returns
// [ErrClosed] or [ErrRemoved]. A handler that calls Do on its own pool holds one
// worker while it waits for another.
func (p *Pool[T]) Do(ctx context.Context, job T) error {
	c := &caller[T]{gone: ctx.Done(), result: make(chan error, 1)}
	if err := p.submit(ctx, &arrival[T]{request: request[T]{value: job, values: ctx, caller: c}}, true); err != nil {
		return err
	}
	select {
	case err := <-c.result:
		return err
	case <-ctx.Done():
	}
	p.mu.Lock()
	if j := c.job.waiting(); j != nil {
		p.withdraw(j, nil)
	}
	p.unlock()
	select {
	case err := <-c.result:
		return err
	default:
		return ctx.Err()
	}
}
