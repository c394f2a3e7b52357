package redislimit

import (
	"container/list"
	"context"
	"sync"
	"time"
)

const (
	lateness  = 4 * time.Millisecond  // with which a permit may still be used
	linger    = 10 * time.Millisecond // for which a line with no waiters keeps its stock
	keepIdle  = time.Second           // and for which it is kept itself
	staleNews = time.Second           // a line asks about holds before it uses a place older than this
)

// A line is one process's waiters for one key, first come, first served. Only
// those at the front have places in Redis, so processes take turns, and a waiter
// that leaves from further back costs nothing.
//
// Everything that happens to a line ends in step. Its only goroutine is that of
// its one call to Redis.
type line struct {
	link   *link
	key    string
	forget func() // takes it out of its table

	mu      sync.Mutex
	gone    bool // it has been forgotten
	plan    plan
	timer   *time.Timer
	touched time.Time

	waiters list.List // of *waiter
	wanted  float64   // by all of them
	emptied time.Time // when the last was served; zero if it gave up

	stock     stock
	allowance time.Duration // in place of lateness, while this process is always late
	demand    demand
	clock     clock
	calls
}

type waiter struct {
	ctx      context.Context
	permits  float64
	deadline time.Time
	arrived  time.Time
	prompt   bool // it came while others waited, or just after them

	element *list.Element // nil once it has left the line
	done    chan struct{} // closed then
	takenAt instant
	err     error
}

func (l *line) front() *waiter {
	if e := l.waiters.Front(); e != nil {
		return e.Value.(*waiter)
	}
	return nil
}

// join puts w at the back, unless that is plainly too far back for its deadline.
func (l *line) join(w *waiter, now time.Time) {
	w.arrived, w.prompt = now, l.waiters.Len() > 0 || now.Sub(l.emptied) < prompt
	w.element = l.waiters.PushBack(w)
	l.wanted += w.permits
	if at := l.soonest(l.wanted, now); at.After(now) && at.After(w.deadline) {
		l.remove(w, tooLate(at.Sub(now)))
	}
}

// remove ends w's wait, with its permits if err is nil.
func (l *line) remove(w *waiter, err error) {
	if err != nil && w == l.front() {
		l.retime, l.emptied = true, time.Time{}
	}
	l.waiters.Remove(w.element)
	if l.wanted -= w.permits; l.waiters.Len() == 0 {
		l.wanted = 0 // a huge sum may have been rounded
	}
	w.element, w.err = nil, err
	close(w.done)
}

// soonest returns the earliest that the line could have had so many permits, if
// no other process wanted any.
func (l *line) soonest(permits float64, now time.Time) time.Time {
	beyond := permits - l.stock.remaining()
	if len(l.stock) == 0 || beyond <= 0 || l.clock.local(l.stock.last().ends).Before(now) {
		return now.Add(l.plan.earning(beyond - l.plan.burst))
	}
	return l.clock.local(l.stock.last().ends).Add(l.plan.earning(beyond - l.stock.last().left))
}

// turnAway fails the waiters whose deadlines come before their permits could.
func (l *line) turnAway(now time.Time, soonest func(permits float64) time.Time) {
	ahead := 0.0
	for e := l.waiters.Front(); e != nil; {
		w := e.Value.(*waiter)
		e = e.Next()
		if at := soonest(ahead + w.permits); at.After(now) && at.After(w.deadline) {
			l.remove(w, tooLate(at.Sub(now)))
		} else {
			ahead += w.permits
		}
	}
}

// step does all that is due, and sets the timer for what is due next.
func (l *line) step(now time.Time) {
	wake := l.serve(now)
	if l.waiters.Len() == 0 {
		wake = l.rest(now)
	}
	l.dial(now)
	switch {
	case !wake.IsZero():
	case l.calling != nil || l.waiters.Len() > 0:
		return // the reply will bring the next step
	case now.Sub(l.touched) < keepIdle:
		wake = l.touched.Add(keepIdle)
	default:
		l.gone = true
		l.forget()
		return
	}
	if l.timer == nil {
		l.timer = time.AfterFunc(wake.Sub(now), func() { l.update(func(time.Time) {}) })
	} else {
		l.timer.Reset(wake.Sub(now))
	}
}

// update makes a change and takes a step. It reports false, and does neither, if
// the line has been forgotten.
func (l *line) update(change func(now time.Time)) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.gone {
		return false
	}
	now := time.Now()
	change(now)
	l.step(now)
	return true
}

// serve hands out the permits that are due. It returns when to look again, or the
// zero time if that depends on a call.
func (l *line) serve(now time.Time) (wake time.Time) {
	for w := l.front(); w != nil; w = l.front() {
		if err := l.plan.check(w.permits); err != nil { // a Keyed's burst has been lowered
			l.remove(w, err)
			continue
		}
		p := l.placeFor(w, now)
		if p == nil || p.moving {
			break
		}
		due := l.clock.local(p.due(w.permits))
		review, needed := l.review(w, later(due, now), now)
		switch {
		case due.After(now) && due.After(w.deadline):
			l.remove(w, tooLate(due.Sub(now)))
		case needed && review.After(now):
			return review
		case needed:
			if l.calling == nil {
				l.next.urgent, l.retime = true, l.retime || l.demand.worth() < 1
			}
			return time.Time{}
		case due.After(now):
			return due
		default:
			if now.Sub(due) <= lateness {
				l.allowance = 0
			}
			p.used += w.permits
			w.takenAt, l.emptied = p.takenAt(), now
			l.demand.met(w)
			l.remove(w, nil)
		}
	}
	return time.Time{}
}

// review returns when to ask Redis again before w is served at the given time, if
// at all. The last chance is a turn earlier, so that asking makes nobody late.
func (l *line) review(w *waiter, served, now time.Time) (at time.Time, needed bool) {
	lastChance := served.Add(-l.turn())
	// If those ahead get refunds as this line's callers do, the permits will be there sooner.
	hope := float64(max(served.Sub(l.asked), l.plan.earning(w.permits))) * l.demand.worth()
	if at := l.asked.Add(max(time.Duration(hope), l.turn())); later(at, now).Before(lastChance) {
		return at, true
	}
	return lastChance, lastChance.Sub(l.asked) > staleNews
}

// placeFor returns the place from which w will be served, or nil. Permits that were
// due too long ago lapse, so a process that stalls does not release a burst.
func (l *line) placeFor(w *waiter, now time.Time) *place {
	allowance := max(lateness, l.allowance, l.plan.earning(w.permits))
	for len(l.stock) > 0 {
		p := l.stock[0]
		if p.moving {
			return p
		}
		lapsed := p.remaining() >= w.permits && p.lapse(w.permits, l.clock.read(now).add(-allowance))
		p.surplus = p.surplus || lapsed && w.arrived.Equal(now)
		if p.remaining() >= w.permits {
			return p
		}
		l.retire()
		if lapsed && !p.surplus && p.used == 0 && len(l.stock) == 0 {
			l.allowance = 2 * allowance // so that a process that is always late still gets through
		}
	}
	return nil
}

// retire drops the first place. What is left of it goes back with the next call.
func (l *line) retire() {
	p := l.stock[0]
	l.stock = l.stock[1:]
	if p.surplus {
		l.demand.appetite /= 2
	}
	if p.used == 0 {
		l.next.orders = append(l.next.orders, back(p.name, p.takenAt(), p.permits))
	} else if p.used < p.permits {
		l.next.refund(p.takenAt(), p.permits-p.used)
	}
}

// rest gives everything back once nobody has waited for a while. It returns when
// that will be, or the zero time.
func (l *line) rest(now time.Time) (wake time.Time) {
	if until := l.emptied.Add(linger); until.After(now) {
		return until
	}
	for len(l.stock) > 0 && !l.stock[0].moving {
		l.retire()
	}
	l.demand.appetite, l.allowance = 0, 0
	l.next.urgent = l.next.urgent || len(l.next.orders) > 0 || len(l.next.refunds) > 0
	return time.Time{}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
