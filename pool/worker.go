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
	go persist(func() { p.work(w) }, p.goroutines.Done)
}

// work is the one worker loop.
func (p *Pool[T]) work(w *worker[T]) {
	for p.take(w) {
		inTurn(
			func() { p.run(w) },
			func() { p.judge(w) },
			func() { p.report(w) },
		)
	}
}

// take lets go of w's last attempt, and does the pool's chores until it has another.
// It reports false if w is to end.
func (p *Pool[T]) take(w *worker[T]) bool {
	p.lock()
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
		p.jobs.Free(j)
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
