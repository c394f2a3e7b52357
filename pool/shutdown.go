package pool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// Shutdown takes no more jobs, and works off the backlog at the rate, paused or
// not. Delayed jobs and retries are waited for if they fall due before ctx's
// deadline, and otherwise handed back.
//
// If ctx ends first, Shutdown returns its error at once, and the contexts of
// running handlers are cancelled with the cause [ErrClosed]. Their results go to
// OnDone, without a retry; [Pool.Done] tells when that is over.
//
// left holds the jobs handed back, in the order they were submitted, and err is
// nil only if there are none. A waiting Do gets ErrClosed instead. Shutdown and
// Stop may be called again, or together: each job goes to one caller only. From a
// handler or OnDone, call them in a new goroutine, as they wait for those to return.
func (p *Pool[T]) Shutdown(ctx context.Context) (left []T, err error) {
	if ctx.Err() != nil {
		p.close(stopped, 0)
	} else {
		p.close(draining, p.clock.Deadline(ctx))
	}
	err = p.await(ctx)
	if left = inOrder(p.collect()); len(left) > 0 && err == nil {
		err = cmp.Or(ctx.Err(), fmt.Errorf("drip: %d jobs could not start in time: %w", len(left), context.DeadlineExceeded))
	}
	return left, err
}

// Stop takes no more jobs and starts no more, and waits for the running ones,
// which are not retried. left holds all the others, and any that ask for [Requeue].
// err is nil unless ctx ended first, which is as for [Pool.Shutdown].
//
// On SIGTERM, call WaitIdle with a soft deadline, then Stop with the hard one,
// and save left. That way no job is cut off for having started late.
func (p *Pool[T]) Stop(ctx context.Context) (left []T, err error) {
	p.close(stopped, 0)
	waiting := p.collect()
	err = p.await(ctx)
	return inOrder(append(waiting, p.collect()...)), err
}

// Done returns a channel that is closed, after Shutdown or Stop, when the last
// handler and OnDone have returned and the pool has no goroutine left.
func (p *Pool[T]) Done() <-chan struct{} { return p.done }

// close moves the pool on to the given phase, and hands back every job that
// cannot start before the horizon.
func (p *Pool[T]) close(to phase, horizon time.Duration) {
	p.lock()
	defer p.mu.Unlock()
	p.closeLocked(to, horizon)
	p.dispatch()
}

func (p *Pool[T]) closeLocked(to phase, horizon time.Duration) {
	p.phase, p.paused = max(p.phase, to), false
	p.jobs.Close(horizon)
	p.finishDropped()
}

// await waits for Done. If ctx ends while there is work, it cuts that off.
func (p *Pool[T]) await(ctx context.Context) error {
	select {
	case <-p.done:
		return nil
	case <-ctx.Done():
	}
	p.lock()
	over := p.phase == finished
	p.closeLocked(stopped, 0)
	p.phase = max(p.phase, cutOff)
	p.dispatch()
	p.mu.Unlock()
	if over { // only the pool's own goroutines remain, and they are on their way out
		<-p.done
		return nil
	}
	p.cancel(ErrClosed)
	return ctx.Err()
}

// collect takes the jobs that have been handed back so far.
func (p *Pool[T]) collect() (left []leftover[T]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	left, p.left = p.left, nil
	return left
}

func inOrder[T any](left []leftover[T]) (values []T) {
	slices.SortFunc(left, func(a, b leftover[T]) int { return cmp.Compare(a.seq, b.seq) })
	values = slices.Grow(values, len(left))
	for _, l := range left {
		values = append(values, l.value)
	}
	return values
}
