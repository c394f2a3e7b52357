package redislimit

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

// calls is the part of a line that talks to Redis. It has one call under way at
// most, and all that comes up meanwhile goes in the next.
type calls struct {
	caller  string
	count   int64
	calling *call
	asked   time.Time // when the latest call ended

	next   outbox
	tries  []*try
	retime bool          // the front waiter's place may no longer be the right one
	quiet  chan struct{} // if not nil, it is closed when there is nothing left to send
	owing  bool          // a debt or a hold is to be sent when an outage is over
}

// An outbox is the changes that need no answer.
type outbox struct {
	orders  []order
	refunds map[instant]float64 // by when the permits were taken
	owed    float64             // beyond what was estimated
	hold    bool                // Redis may not have the line's hold
	urgent  bool                // worth a call of its own
	sent    *receipt            // nil if nobody waits for their call
}

// flush has the changes sent at once.
func (o *outbox) flush() *receipt {
	o.urgent, o.sent = true, o.sent.orNew()
	return o.sent
}

func (o *outbox) refund(takenAt instant, permits float64) {
	if o.refunds == nil {
		o.refunds = map[instant]float64{}
	}
	o.refunds[takenAt] += permits
}

// A try is the order of a TryN, which waits for the answer.
type try struct {
	ctx       context.Context
	order     order
	abandoned atomic.Bool

	done chan struct{} // closed once the rest is set
	ok   bool
	wait time.Duration
	err  error
}

type call struct {
	request
	changes outbox
	ask     *ask   // for the waiters, if they need a place
	name    string // of that place
	tries   []*try
}

// dial begins a call, if one is needed and none is under way.
func (l *line) dial(now time.Time) {
	if l.calling != nil {
		return
	}
	reserve, moving := l.needsPlace(now), l.needsMove(now)
	if l.retime = false; !reserve && !moving && !l.next.urgent && len(l.tries) == 0 {
		if l.quiet != nil {
			close(l.quiet)
			l.quiet = nil
		}
		return
	}
	l.count++
	c := &call{request: request{l.key, l.caller, l.count, l.plan, l.next.orders}, changes: l.next}
	if l.next.hold && l.held.After(now) {
		c.orders = append(c.orders, hold(l.held.Sub(now)))
	}
	for takenAt, permits := range l.next.refunds {
		c.orders = append(c.orders, back(unnamed, takenAt, permits))
	}
	if l.next.owed > 0 {
		c.orders = append(c.orders, charge(l.next.owed))
	}
	l.next = outbox{}

	switch {
	case moving:
		l.stock[0].moving = true
		c.ask, c.name = l.ask(0, now), l.stock[0].name
		c.orders = append(c.orders, move(c.name, *c.ask))
	case reserve:
		c.ask, c.name = l.ask(l.stock.remaining(), now), l.caller+strconv.FormatInt(l.count, 10)
		c.orders = append(c.orders, take(c.name, *c.ask))
	}

	ctx := context.Background() // for its values, such as a trace
	if w := l.front(); w != nil {
		ctx = w.ctx
	}
	for ; len(l.tries) > 0 && len(c.tries) < maxBatch; l.tries = l.tries[1:] {
		if e := l.tries[0]; !e.abandoned.Load() { // or its permits would be wasted
			ctx, c.tries, c.orders = e.ctx, append(c.tries, e), append(c.orders, e.order)
		}
	}

	l.calling = c
	go func() {
		r, _, err := l.link.call(ctx, c.command(), c.probe)
		l.update(func(now time.Time) {
			l.calling, l.asked = nil, now
			if err != nil {
				l.fail(c, err, now)
			} else {
				l.receive(c, parseReply(r), now)
			}
			c.changes.sent.end(err)
		})
	}()
}

func (l *line) receive(c *call, r reply, now time.Time) {
	l.clock.hear(r)
	if !l.next.hold {
		l.held = time.Time{}
	}
	if r.hold > r.now {
		l.held = later(l.held, l.clock.local(r.hold))
	}
	if c.ask != nil {
		l.stockUp(c, r, now)
		r.answers = r.answers[1:]
	}
	// A place is void if a hold covers it, or if it was in a key that has been lost.
	l.stock = slices.DeleteFunc(l.stock, func(p *place) bool { return p.at < r.hold || p.since != r.since })
	for _, e := range c.tries {
		a := r.answers[0]
		r.answers = r.answers[1:]
		if e.ok = a.permits != refused; !e.ok {
			e.wait = max(a.at.sub(r.now), time.Microsecond) + l.plan.earning(l.wanted-l.stock.remaining())
		}
		close(e.done)
	}
}

// fail passes err to all who depended on c. Waiters that have their places keep them.
func (l *line) fail(c *call, err error, now time.Time) {
	l.keep(c.changes.owed, err, now)
	l.demand.appetite = 0
	l.stock = slices.DeleteFunc(l.stock, func(p *place) bool { return p.moving })
	for covered := l.stock.remaining(); l.wanted > covered; {
		l.remove(l.waiters.Back().Value.(*waiter), err)
	}
	for _, e := range c.tries {
		e.err = err
		close(e.done)
	}
}

// keep sends a debt, and the line's hold, when the outage that err is part of is over.
// Redis may come back without the hold. If it did get the debt, that counts twice, which
// is safe. A refund would not be, so it is dropped.
func (l *line) keep(owed float64, err error, now time.Time) {
	l.next.owed += owed
	l.next.hold = l.held.After(now)
	if o := outageOf(err); o != nil && !l.owing && (l.next.owed > 0 || l.next.hold) {
		l.owing = true
		o.afterwards(func() { l.update(func(time.Time) { l.owing, l.next.urgent = false, true }) })
	}
}
