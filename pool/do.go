package pool

import (
	"context"

	"github.com/drip/drip/internal/pace"
)

// Do submits a job and returns its result, which does not go to OnDone.
//
// ctx covers the whole job. When it ends, Do returns its error at once: a waiting
// job is withdrawn and spends no permit, and a running one has its context
// cancelled and is not retried. If a hold, a breaker or a backoff will outlast ctx's
// deadline, Do does not wait for that: its error matches context.DeadlineExceeded.
// If the pool hands the job back, Do returns [ErrClosed] or [ErrRemoved].
//
// A handler that calls Do holds its worker while it waits. If it passes its own
// context, a Do that could never start returns [ErrFull].
func (p *Pool[T]) Do(ctx context.Context, job T) error {
	r := newReply[struct{}]()
	if err := p.call(ctx, job, r, nil, r.done); err != nil {
		return err
	}
	return r.err
}

// A reply receives the result for one Do or Call.
type reply[Out any] struct {
	out  Out
	err  error
	done chan struct{}
}

func newReply[Out any]() *reply[Out] { return &reply[Out]{done: make(chan struct{})} }

func (r *reply[Out]) receive(box receiver, err error) {
	if from, ok := box.(*reply[Out]); ok {
		r.out = from.out
	}
	r.err = err
	close(r.done)
}

// call submits a job for a receiver, and returns nil once done says that it has the result.
func (p *Pool[T]) call(ctx context.Context, value T, to, box receiver, done <-chan struct{}) error {
	c := &caller[T]{ctx: ctx, to: to}
	a := arrival[T]{value: value, values: ctx, caller: c, box: box, waits: true}
	a.terms.Deadline = p.clock.Deadline(ctx)
	if err := p.admit(ctx, &a); err != nil {
		return err
	}
	if err := p.checkWait(ctx, c); err != nil {
		return err
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
	}
	p.lock()
	defer p.mu.Unlock()
	p.giveUp(c)
	p.dispatch()
	if pace.Signalled(done) {
		return nil
	}
	return ctx.Err()
}

// checkWait gives up on c's job, and returns an error, if c is a handler's and would wait for ever.
func (p *Pool[T]) checkWait(ctx context.Context, c *caller[T]) error {
	from := enclosing(ctx)
	if from == nil || from.origin.holder == nil {
		return nil
	}
	holder := from.origin.holder()
	p.lock()
	defer p.mu.Unlock()
	defer p.dispatch()
	if holder == nil || c.job == nil {
		return nil
	}
	if c.wait = holder.Begin(p.needsOf(c.job)); c.wait != nil {
		return nil
	}
	p.giveUp(c)
	return errDeadlock
}

// giveUp takes c off its job, unless it has been answered. A waiting job that nobody else wants is withdrawn.
func (p *Pool[T]) giveUp(c *caller[T]) {
	j := c.job
	if j == nil {
		return
	}
	c.leave()
	c.wait.End()
	if j.Waiting() && j.abandoned() {
		p.withdraw(j, abandoned)
	}
}
