package pool

import (
	"context"
)

// unpaid reports whether a's quotas could not be paid, so that its handler is not called.
func (a *attempt[T]) unpaid() bool { return a.Bill != nil && a.Bill.Err != nil }

// run calls the handler.
func (p *Pool[T]) run(w *worker[T]) {
	if w.unpaid() {
		w.err = w.Bill.Err
		return
	}
	guard(func() { w.err = p.callHandler(w) }, func(crash *PanicError) { w.err = crash })
}

// callHandler gives the handler the context that its jobs call for.
func (p *Pool[T]) callHandler(w *worker[T]) error {
	oldest, number := w.Jobs[0], 0
	for _, j := range w.Jobs {
		if number = max(number, j.Attempts()); j.Seq() < oldest.Seq() {
			oldest = j
		}
	}
	values := oldest.Value.values
	if values == nil && number == 1 && len(w.callers) == 0 && p.cfg.Timeout == 0 {
		return p.handle(w.plain, w.Jobs)
	}

	c := &attemptContext{Context: p.ctx, values: values, origin: &w.origin, number: number}
	if len(w.callers) > 0 {
		var cancel context.CancelCauseFunc
		if c.called = len(w.callers) == 1 && len(w.Jobs) == 1; c.called { // so the handler sees its deadline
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
	return p.handle(c, w.Jobs)
}
