package pool

import (
	"context"
)

// unpaid reports whether a's quotas could not be paid, so that its handler is not called.
func (a *attempt[T]) unpaid() bool { return a.Bill != nil && a.Bill.Err != nil }

// run calls the handler.
func (p *Pool[T]) run(w *worker[T]) {
	w.step = handling
	switch j := w.jobs[0]; {
	case w.unpaid():
		w.err = w.Bill.Err
	case len(w.jobs) == 1 && j.values == nil && j.Attempts() == 1 && len(w.callers) == 0 && p.cfg.Timeout == 0:
		w.err = p.handle(w.plain, w.jobs)
	default:
		w.err = p.callHandler(w)
	}
}

// callHandler gives the handler the context that its jobs call for.
func (p *Pool[T]) callHandler(w *worker[T]) error {
	oldest, number := w.jobs[0], 0
	for _, j := range w.jobs {
		if number = max(number, j.Attempts()); j.Seq() < oldest.Seq() {
			oldest = j
		}
	}
	values := oldest.values
	c := &attemptContext{Context: p.ctx, values: values, origin: &w.origin, number: number}
	if len(w.callers) > 0 {
		var cancel context.CancelCauseFunc
		if c.called = len(w.callers) == 1 && len(w.jobs) == 1; c.called { // so the handler sees its deadline
			c.Context, cancel = context.WithCancelCause(w.callers[0])
			c.values = nil
			defer context.AfterFunc(p.ctx, func() { cancel(ErrClosed) })()
		} else {
			c.Context, cancel = context.WithCancelCause(p.ctx)
			defer whileAnyLasts(w.callers, cancel)()
		}
		defer cancel(nil)
	}
	if p.cfg.Timeout > 0 {
		var cancel context.CancelFunc
		c.Context, cancel = context.WithTimeout(c.Context, p.cfg.Timeout)
		defer cancel()
		defer func() { w.outcome.TimedOut = c.Err() == context.DeadlineExceeded }() //nolint:errorlint // Err returns this very value
	}
	if values != nil {
		c.descend(values)
		defer c.end()
	}
	return p.handle(c, w.jobs)
}
