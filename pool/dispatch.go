package pool

import (
	"errors"

	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/internal/sched"
)

// A chore is something for a worker that has no attempt to do.
type chore uint8

const (
	noChore  chore = iota
	toReport       // give jobs that ended while they waited to OnDone
	toRefund       // give unused credit back to its limiter
	toPay          // wait for a quota
	toFail         // end an attempt that could not be paid for
	toStart        // take the pool's permit, and start an attempt
	toPrice        // ask what jobs cost
)

// nextChore returns the most pressing chore that nobody is doing.
func (p *Pool[T]) nextChore() chore {
	switch free := p.crew.hasRoom(); {
	case len(p.unreported) > 0 && p.reporting == 0:
		return toReport
	case p.jobs.HasRefunds():
		return toRefund
	case p.paused:
		return noChore
	case p.jobs.Owes(free):
		return toPay
	case free && p.jobs.HasFailed():
		return toFail
	case free && !p.permitWait.waiting && !p.jobs.Undecided() && p.jobs.Next() != nil:
		return toStart
	case p.jobs.Unpriced():
		return toPrice
	}
	return noChore
}

// dispatch acts on whatever has changed: it answers those who wait, recalls waits
// that are no longer wanted, calls a worker if there is a chore, and sets the alarm.
func (p *Pool[T]) dispatch() {
	if p.phase == finished {
		return
	}
	if p.jobs.AnyDropped() || p.jobs.AnyBlocked() {
		p.admitBlocked()
	}
	if len(p.cfg.Quotas) > 0 {
		p.recallPayments()
	}
	if p.permitWait.waiting && !p.mayStart() {
		p.permitWait.recall()
	}
	if !p.crew.called && p.nextChore() != noChore {
		p.crew.call()
	}
	p.alarm.need(min(p.jobs.NextEvent(), p.crew.trimAt))
	if b := p.bottleneck(); b != p.tally.bottleneck {
		p.tally.turnTo(b, p.clock.Now())
	}
	if p.isIdle() {
		p.becameIdle()
	}
}

// errRecalled is the cause with which a payment's context ends when the pool no longer wants it.
var errRecalled = errors.New("drip: the quota is no longer needed")

func (p *Pool[T]) recallPayments() {
	for _, payment := range p.jobs.TakeRecalled() {
		if cancel := p.payments[payment]; cancel != nil {
			cancel(errRecalled)
		}
	}
}

func (p *Pool[T]) bottleneck() bottleneck {
	switch s := p.jobs; {
	case p.paused || !s.AnyDue():
		return byNothing
	case !p.crew.hasRoom():
		return byWorkers
	case p.permitWait.waiting || len(p.payments) > 0:
		return byRate
	case s.AnyInLine(): // a worker is on its way
		return byNothing
	case s.AnyPaced():
		return byRate
	case s.AnyCrowded():
		return byWorkers
	}
	return byNothing
}

func (p *Pool[T]) becameIdle() {
	if p.idle != nil {
		close(p.idle)
		p.idle = nil
	}
	if p.phase != open && p.errands == 0 && !p.jobs.HasRefunds() {
		p.windUp()
	}
}

// windUp ends the goroutines of a pool that is closed and has no jobs. Nothing
// changes permits after this, so the last of them may read it without the lock.
func (p *Pool[T]) windUp() {
	p.phase = finished
	p.jobs = sched.New(p.cfg.forSchedule()) // without the keys that are still refilling
	p.alarm.set(pace.Never)
	p.crew.dismiss(len(p.crew.idle))
	go func() {
		p.goroutines.Wait()
		p.permits.stop()
		p.cancel(ErrClosed)
		close(p.done)
	}()
}

// ring is what the alarm calls.
func (p *Pool[T]) ring() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.alarm.set(pace.Never)
	p.crew.trim(p.tick())
	p.dispatch()
}

// errand calls away without the lock, and then back with it, even if away ends the goroutine.
func (p *Pool[T]) errand(away, back func()) {
	p.errands++
	p.dispatch()
	p.mu.Unlock()
	defer func() {
		p.lock()
		p.errands--
		back()
	}()
	away()
}
