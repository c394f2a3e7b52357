package pool

import (
	"context"

	"github.com/drip/drip/internal/deadlock"
)

// hire gives w its goroutine, which ends when the crew dismisses it or the pool has finished.
func (p *Pool[T]) hire(w *worker[T]) {
	w.origin = origin{p.done, func() *deadlock.Holder { return p.holderOf(w) }}
	w.plain = &attemptContext{Context: p.ctx, origin: &w.origin, number: 1}
	p.goroutines.Add(1)
	go p.live(w)
}

// live is w's goroutine. If the handler panics, or any of the user's functions calls
// Goexit, another goroutine carries on from the next step.
func (p *Pool[T]) live(w *worker[T]) {
	retired := false
	defer func() {
		if retired {
			p.goroutines.Done()
			return
		}
		if w.step == handling {
			w.err = newPanicError(recover())
		}
		go p.live(w)
	}()
	if w.step == handling {
		p.judge(w)
	}
	if w.step == judging {
		p.report(w)
	}
	p.work(w)
	retired = true
}

// work is the one worker loop.
func (p *Pool[T]) work(w *worker[T]) {
	for p.take(w) {
		p.run(w)
		p.judge(w)
		p.report(w)
	}
}

// take lets go of w's last attempt, and does the pool's chores until it has another.
// It reports false if w is to end.
func (p *Pool[T]) take(w *worker[T]) bool {
	p.mu.Lock()
	if p.jobs.NeedsTime() {
		p.tick()
	}
	if p.carryOn(w) {
		p.mu.Unlock()
		return true
	}
	defer p.mu.Unlock()
	if w.progress > assigned {
		p.release(w)
	}
	for w.progress == noAttempt {
		if w.called {
			w.called, p.crew.called = false, false
		}
		if w.dismissed || p.phase == finished {
			p.dispatch()
			return false
		}
		switch p.nextChore() {
		case toStart:
			p.tryStart(w)
		case toFail:
			p.jobs.StartFailed(&w.Attempt)
			p.begin(w)
		case toPrice:
			p.price()
		case toPay:
			p.pay()
		case toRefund:
			p.refund()
		case toReport:
			p.reportDropped()
		case noChore:
			p.park(w)
		}
	}
	w.progress = running
	p.dispatch()
	return true
}

// carryOn is take for the commonest case, which it does in a third of the time: w's
// job has succeeded, and the next can start in its place with the lane still in line.
func (p *Pool[T]) carryOn(w *worker[T]) bool {
	next := jobAt[T](p.jobs.Following())
	if next == nil || w.progress != running || w.err != nil || w.holder != nil || len(w.callers) > 0 ||
		next.hasContext() || p.twinOf(w.jobs[0]) != nil || p.paused || p.crew.busy > p.crew.size || !p.takePermit() {
		return false
	}
	last := w.jobs[0]
	p.jobs.Continue(&w.Attempt, &next.Job)
	w.jobs[0] = next
	p.jobs.End(&last.Job)
	p.finish(last, ran)
	if !p.crew.called && p.crew.hasRoom() || p.jobs.AnyBlocked() || p.jobs.AnyDropped() {
		p.dispatch()
	}
	return true
}

// tryStart takes the pool's permit, waiting for it if need be, and starts what is next by then.
func (p *Pool[T]) tryStart(w *worker[T]) {
	if p.dropAbandoned() {
		return
	}
	if p.takePermit() {
		p.start(w)
		return
	}
	if !p.awaitPermit() {
		return
	}
	for p.mayStart() {
		if !p.dropAbandoned() {
			p.start(w)
			return
		}
	}
	p.permitWait.keptUntil = p.clock.Now() + permitLife
}

func (p *Pool[T]) awaitPermit() bool {
	wait := &p.permitWait
	if wait.ctx == nil || wait.ctx.Err() != nil {
		wait.ctx, wait.recall = context.WithCancel(context.Background())
	}
	ctx, permits := wait.ctx, p.permits
	wait.waiting = true
	p.dispatch()
	p.mu.Unlock()
	got := permits.wait(ctx)
	p.lock()
	wait.waiting = false
	return got
}

// reportDropped gives the jobs that ended without a worker to OnDone. Only one worker does so at a time.
func (p *Pool[T]) reportDropped() {
	j := p.unreported[0]
	p.unreported[0], p.unreported, p.reporting = nil, p.unreported[1:], 1
	if len(p.unreported) == 0 {
		p.unreported = nil
	}
	p.errand(func() { p.tellOf(j) }, func() {
		p.reporting = 0
		p.free(j)
	})
}

// park waits until w is called, given an attempt or dismissed.
func (p *Pool[T]) park(w *worker[T]) {
	p.crew.rest(w)
	p.dispatch()
	p.mu.Unlock()
	<-w.wake
	p.lock()
}
