package pool

import (
	"context"
	"errors"
	"fmt"

	"github.com/drip/drip/internal/deadlock"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/internal/sched"
)

// An arrival is a job on its way in.
type arrival[T any] struct {
	value  T
	terms  sched.Terms
	values context.Context
	caller *caller[T] // nil if its result goes to OnDone
	box    receiver
	waits  bool // for room

	// If its submitter is a handler, each wait is checked against the deadlock graph.
	from   *origin
	holder *deadlock.Holder
}

func newArrival[T any](value T, waits bool) arrival[T] {
	return arrival[T]{value: value, terms: sched.Terms{Deadline: pace.Never}, waits: waits}
}

// errWhoAsks tells a submitter to come again with its holder. It reaches no user.
var errWhoAsks = errors.New("drip: who asks?")

// admit returns nil once a has been accepted or merged.
func (p *Pool[T]) admit(ctx context.Context, a *arrival[T]) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if p.cfg.classifies() {
		if err := p.cfg.classify(a.value, &a.terms); err != nil {
			return err
		}
	}
	if c := enclosing(ctx); c != nil {
		a.from = c.origin
		a.waits = a.waits && c.origin.pool != p.done
	}
	for {
		j, w, err := p.enter(a)
		if w != nil {
			err = p.awaitAnswer(ctx, j, w)
		}
		switch err { //nolint:errorlint // these two are never wrapped
		case errWhoAsks:
			a.holder, a.from = a.from.holder(), nil
		case errTryAgain:
			if err := p.cfg.askPlan(&a.terms); err != nil { // it may have changed during the wait
				return err
			}
		default:
			return err
		}
	}
}

// enter accepts a, merges it or refuses it, or else blocks it and returns the waiter.
// The check for a closed pool and the admission are one step, so no job slips in between.
func (p *Pool[T]) enter(a *arrival[T]) (*job[T], *waiter, error) {
	p.lock()
	defer p.mu.Unlock()
	defer p.dispatch()
	if p.phase != open {
		p.tally.rejected++
		return nil, nil, ErrClosed
	}
	if a.terms.At > 0 {
		p.tick()
	}
	j := p.jobs.Arrive(&a.terms)
	j.Value.value, j.Value.values, j.Value.box, j.Value.submitted = a.value, a.values, a.box, a.caller == nil
	if a.caller != nil {
		a.caller.join(j)
	}

	var err error
	switch twin := p.jobs.Twin(j); {
	case p.jobs.TooLate(j):
		err = newTooLateError(nil)
	case twin != nil && !twin.Aside():
		return nil, nil, p.merge(twin, j)
	case twin != nil:
		return j, p.block(j, nil), nil
	case p.outstandingReports() > p.cfg.Capacity:
		err = ErrFull
	case p.makeRoom(j, a.waits):
		return nil, nil, nil
	case p.jobs.Twin(j) != nil: // one with its ID was waiting for room, and has just had it
		err = errTryAgain
	case !a.waits || p.cfg.Shed:
		err = p.fullError(j)
	case a.from != nil && a.from.holder != nil:
		err = errWhoAsks
	case a.holder == nil:
		return j, p.block(j, nil), nil
	default:
		if wait := a.holder.Begin(p.needsForRoom(j)); wait != nil {
			return j, p.block(j, wait), nil
		}
		err = errDeadlock
	}
	p.turnAway(j, err)
	return nil, nil, err
}

// makeRoom accepts j if it can, after those who were waiting first. For a submitter
// who will not wait, it makes room by starting jobs on idle workers, or by shedding.
func (p *Pool[T]) makeRoom(j *job[T], waits bool) bool {
	for {
		if p.admitBlocked(); p.jobs.Twin(j) != nil {
			return false
		}
		if p.accept(j) {
			return true
		}
		if waits && !p.cfg.Shed || !p.handOut() {
			break
		}
	}
	if !p.cfg.Shed || p.outstandingReports() >= p.cfg.Capacity || !p.jobs.ShedFor(j) {
		return false
	}
	p.tally.accepted++
	p.jobs.Add(j)
	return true
}

func (p *Pool[T]) fullError(j *job[T]) error {
	if p.jobs.KeyFull(j) {
		return fmt.Errorf("%w: %q", ErrKeyFull, j.Key())
	}
	return ErrFull
}

func (p *Pool[T]) block(j *job[T], wait *deadlock.Wait) *waiter {
	w := p.spareWaiter.Swap(nil)
	if w == nil {
		w = &waiter{answer: make(chan error, 1)}
	}
	w.wait, j.Value.waiter = wait, w
	p.jobs.Block(j)
	return w
}

// awaitAnswer waits until j, which is blocked, is accepted or turned away, or until ctx ends.
func (p *Pool[T]) awaitAnswer(ctx context.Context, j *job[T], w *waiter) error {
	defer p.spareWaiter.Store(w)
	select {
	case err := <-w.answer:
		return err
	case <-ctx.Done():
	}
	p.lock()
	defer p.mu.Unlock()
	if p.finishDropped(); len(w.answer) == 0 {
		p.turnAway(j, ctx.Err())
	}
	p.dispatch()
	return <-w.answer
}
