package pool

import (
	"context"
	"time"

	"github.com/drip/drip/internal/sched"
)

// Submit adds a job, waiting for room if need be. ctx bounds only that wait: its
// values reach the handler, but its end does not. If Submit returns an error, the
// job was not accepted and will never run; a ctx that has already ended is one.
//
// Freed room goes to the waiting job of the highest priority, and to keys in turn.
//
// Given the context of one of this pool's own handlers, Submit returns [ErrFull]
// and does not wait, since the room it waited for might never come. Given that of
// another pool's handler it waits, unless the pools are waiting for each other.
func (p *Pool[T]) Submit(ctx context.Context, job T) error { return p.submit(ctx, job, 0, true) }

// TrySubmit is like Submit, but returns [ErrFull] where Submit would wait.
func (p *Pool[T]) TrySubmit(ctx context.Context, job T) error { return p.submit(ctx, job, 0, false) }

// SubmitAt is like Submit, but the job joins the line only at the given time.
// Until then it counts against Capacity, and needs no worker or goroutine.
func (p *Pool[T]) SubmitAt(ctx context.Context, job T, at time.Time) error {
	return p.submit(ctx, job, p.clock.At(at), true)
}

// TrySubmitAt is like SubmitAt, but returns [ErrFull] where SubmitAt would wait for
// room. With it, OnDone can schedule a job again.
func (p *Pool[T]) TrySubmitAt(ctx context.Context, job T, at time.Time) error {
	return p.submit(ctx, job, p.clock.At(at), false)
}

func (p *Pool[T]) submit(ctx context.Context, value T, at time.Duration, waits bool) error {
	values := valuesOf(ctx, p.done)
	if at == 0 && !p.cfg.classifies && ctx.Err() == nil && p.append(value, values) {
		return nil
	}
	return p.admit(ctx, &arrival[T]{value: value, terms: sched.Terms{At: at}, values: values, waits: waits})
}
