package redislimit

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"time"
)

// keepIdle is how long a line outlasts its last use, unless it has a hold or a debt to keep.
const keepIdle = time.Second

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
	held    time.Time // when the latest hold that it knows of ends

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

// hold gives up the places that begin before the given time. Redis may be unable to
// say that they are void.
func (l *line) hold(until time.Time) {
	l.held, l.next.hold = later(l.held, until), true
	l.stock = slices.DeleteFunc(l.stock, func(p *place) bool { return l.clock.local(p.at).Before(until) })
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
	case l.calling != nil || l.waiters.Len() > 0 || l.owing:
		return // the reply, or the end of the outage, will bring the next step
	case now.Sub(l.touched) < keepIdle:
		wake = l.touched.Add(keepIdle)
	case l.held.After(now):
		wake = l.held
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
