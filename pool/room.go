package pool

import (
	"context"
	"fmt"

	"github.com/drip/drip/internal/deadlock"
)

// makeRoom accepts j if it can, after those who were waiting first. For a submitter
// who will not wait, it makes room by starting jobs on idle workers, or by shedding.
func (p *Pool[T]) makeRoom(j *job[T], waits bool) bool {
	for {
		if p.admitBlocked(); p.twinOf(j) != nil {
			return false
		}
		if p.accept(j) {
			return true
		}
		if waits && !p.cfg.Shed || !p.handOut() {
			break
		}
	}
	if !p.cfg.Shed || p.outstandingReports() >= p.cfg.Capacity || !p.jobs.ShedFor(&j.Job) {
		return false
	}
	p.tally.accepted++
	p.jobs.Add(&j.Job)
	return true
}

func (p *Pool[T]) fullError(j *job[T]) error {
	if p.jobs.KeyFull(&j.Job) {
		return fmt.Errorf("%w: %q", ErrKeyFull, j.Key())
	}
	return ErrFull
}

func (p *Pool[T]) block(j *job[T], wait *deadlock.Wait) *waiter {
	w := p.spareWaiter.Swap(nil)
	if w == nil {
		w = &waiter{answer: make(chan error, 1)}
	}
	w.wait, j.waiter = wait, w
	p.jobs.Block(&j.Job)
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
