package pool

import (
	"context"
	"errors"

	"github.com/drip/drip/internal/deadlock"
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

	// A submitter who would have to wait is first asked who it is: see identify.
	identified bool
	holder     *deadlock.Holder
}

// errWhoAsks tells a submitter to come again once it is identified. It reaches no user.
var errWhoAsks = errors.New("drip: who asks?")

// admit returns nil once a has been accepted or merged.
func (p *Pool[T]) admit(ctx context.Context, a *arrival[T]) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if p.cfg.classifies {
		if err := p.cfg.classify(a.value, &a.terms); err != nil {
			return err
		}
	}
	for {
		j, w, err := p.enter(a)
		if w != nil {
			err = p.awaitAnswer(ctx, j, w)
		}
		//nolint:errorlint // these two are never wrapped
		switch err {
		case nil:
			return nil
		case errWhoAsks:
			p.identify(ctx, a)
		case errTryAgain:
			a.terms.StalePlan = true
		default:
			return err
		}
	}
}

// identify finds out whether a's submitter is a handler. One of the pool's own never
// waits for room, and the wait of another pool's is checked against the deadlock graph.
func (p *Pool[T]) identify(ctx context.Context, a *arrival[T]) {
	a.identified = true
	switch c := enclosing(ctx); {
	case c == nil:
	case c.origin.pool == p.done:
		a.waits = false
	case c.origin.holder != nil:
		a.holder = c.origin.holder()
	}
}

// enter accepts a, merges it or refuses it, or else blocks it and returns the waiter.
// The check for a closed pool and the admission are one step, so no job slips in between.
func (p *Pool[T]) enter(a *arrival[T]) (*job[T], *waiter, error) {
	p.lock()
	if a.terms.At > 0 {
		p.tick()
	}
	if a.terms.ID != "" && p.replaceTwin(a) {
		p.mu.Unlock()
		return nil, nil, nil
	}
	j := p.spareJobs.Get()
	p.jobs.Arrive(&j.Job, j, &a.terms)
	j.value, j.values, j.box, j.submitted = a.value, a.values, a.box, a.caller == nil
	if a.caller != nil {
		a.caller.join(j)
	}
	if p.phase == open && p.jobs.Join(&j.Job) {
		p.tally.accepted++
		p.mu.Unlock()
		return nil, nil, nil
	}
	defer p.mu.Unlock()
	defer p.dispatch()
	w, err := p.decide(j, a)
	return j, w, err
}

// append accepts a job that has no terms, if all that takes is to put it behind the others.
func (p *Pool[T]) append(value T, values context.Context) bool {
	p.mu.Lock()
	accepted := p.phase == open && p.jobs.CanAppend()
	if accepted {
		j := p.spareJobs.Get()
		j.value, j.values, j.submitted = value, values, true
		p.jobs.Append(&j.Job, j)
		p.tally.accepted++
	}
	p.mu.Unlock()
	return accepted
}

// replaceTwin merges a, if all that takes is to give its twin a's value.
func (p *Pool[T]) replaceTwin(a *arrival[T]) bool {
	if p.phase != open || a.caller != nil || p.cfg.Coalesce.Merge != nil {
		return false
	}
	twin := jobAt[T](p.jobs.Covering(&a.terms))
	if twin == nil {
		return false
	}
	p.tally.merged++
	twin.value, twin.submitted = a.value, true
	return true
}

// decide is enter, for a job that no short cut serves.
func (p *Pool[T]) decide(j *job[T], a *arrival[T]) (*waiter, error) {
	var err error
	switch twin := p.twinOf(j); {
	case p.phase != open:
		err = ErrClosed
	case p.jobs.TooLate(&j.Job):
		err = newTooLateError(nil)
	case twin != nil && !twin.Aside():
		return nil, p.merge(twin, j)
	case twin != nil:
		return p.block(j, nil), nil
	case p.outstandingReports() > p.cfg.Capacity:
		err = ErrFull
	case p.makeRoom(j, a.waits):
		return nil, nil
	case p.twinOf(j) != nil: // one with its ID was waiting for room, and has just had it
		err = errTryAgain
	case !a.waits || p.cfg.Shed:
		err = p.fullError(j)
	case !a.identified:
		err = errWhoAsks
	case a.holder == nil:
		return p.block(j, nil), nil
	default:
		if wait := a.holder.Begin(p.needsForRoom(j)); wait != nil {
			return p.block(j, wait), nil
		}
		err = errDeadlock
	}
	p.turnAway(j, err)
	return nil, err
}
