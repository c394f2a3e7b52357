package redislimit

import (
	"context"
	"math"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	// A turn is how much of the rate one place may cover.
	shortestTurn, longestTurn = 10 * time.Millisecond, 250 * time.Millisecond

	maxErrands = 128                    // in one call, which bounds the script's work
	longWait   = 100 * time.Millisecond // a place so far off is worth checking every deadline against
)

// calls is the part of a line that talks to Redis. It has one call under way at
// most, and all that comes up meanwhile goes in the next.
type calls struct {
	caller  string
	count   int64
	calling *call
	asked   time.Time // when the latest call ended

	next    outbox
	errands []*errand
	retime  bool          // the front waiter's place may no longer be the right one
	quiet   chan struct{} // if not nil, it is closed when there is nothing left to send
}

// An outbox is the changes that nobody waits for.
type outbox struct {
	orders  []order
	refunds map[instant]float64 // by when the permits were taken
	owed    float64             // beyond what was estimated
	urgent  bool                // worth a call of its own
}

func (o *outbox) refund(takenAt instant, permits float64) {
	if o.refunds == nil {
		o.refunds = map[instant]float64{}
	}
	o.refunds[takenAt] += permits
}

// An errand is an order that somebody waits for: a TryN or a Hold.
type errand struct {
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
	ask     *ask   // for the waiters, if they need a place
	name    string // of that place
	errands []*errand
}

// turn is long enough for the next place to be reserved while one is being used.
func (l *line) turn() time.Duration {
	return min(max(3*l.clock.roundTrip, shortestTurn), longestTurn)
}

// dial begins a call, if one is needed and none is under way.
func (l *line) dial(now time.Time) {
	if l.calling != nil {
		return
	}
	reserve, moving := l.needsPlace(now), l.needsMove(now)
	if l.retime = false; !reserve && !moving && !l.next.urgent && len(l.errands) == 0 {
		if l.quiet != nil {
			close(l.quiet)
			l.quiet = nil
		}
		return
	}
	l.count++
	c := &call{request: request{l.key, l.caller, l.count, l.plan, l.next.orders}}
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
	for ; len(l.errands) > 0 && len(c.errands) < maxErrands; l.errands = l.errands[1:] {
		// Permits that nobody waits for would be wasted, but a hold is of use all the same.
		if e := l.errands[0]; !e.order.answered || !e.abandoned.Load() {
			ctx, c.errands, c.orders = e.ctx, append(c.errands, e), append(c.orders, e.order)
		}
	}

	l.calling = c
	go func() {
		r, err := l.link.call(ctx, c.request)
		l.update(func(now time.Time) {
			l.calling, l.asked = nil, now
			if err != nil {
				l.fail(c, err)
			} else {
				l.receive(c, r, now)
			}
		})
	}()
}

// needsPlace reports whether to reserve. A line holds one place at most that has
// not begun, which is what makes processes take turns.
func (l *line) needsPlace(now time.Time) bool {
	if len(l.stock) > 0 && l.stock.last().at > l.clock.read(now) {
		return false
	}
	// Estimates that will mostly come back are a turn's worth once they have.
	l.demand.appetite = min(l.demand.appetite, l.plan.earned(l.turn())/l.demand.worth())
	ahead := 0.0
	if l.waiters.Len() > 0 || now.Sub(l.emptied) < prompt {
		ahead = l.demand.ahead(math.Inf(1))
	}
	return l.stock.remaining() < max(l.wanted, ahead)
}

// needsMove reports whether to exchange the front waiter's place for a better one.
func (l *line) needsMove(now time.Time) bool {
	return l.retime && l.waiters.Len() > 0 && len(l.stock) == 1 && l.stock[0].used == 0 &&
		l.clock.local(l.stock[0].at).Sub(now) > l.clock.roundTrip
}

// ask describes the place for the waiters beyond those that covered permits will
// serve. It is for a turn's worth of them, or for all that the bucket can serve at once.
func (l *line) ask(covered float64, now time.Time) *ask {
	turn := l.plan.earned(l.turn())
	a := &ask{first: min(l.demand.size, l.plan.burst), most: max(l.wanted-covered, l.demand.ahead(math.Inf(1))), patience: horizon}
	if w := l.front(); w != nil && covered == 0 {
		a.patience = w.deadline.Sub(now)
	}
	for e := l.waiters.Front(); e != nil; e = e.Next() {
		permits := e.Value.(*waiter).permits
		if covered -= permits; covered >= 0 {
			continue
		}
		if a.least == 0 {
			a.first = min(permits, l.plan.burst)
		} else if a.least+permits > turn {
			return a
		}
		a.least += permits
	}
	a.least = max(a.least, l.demand.ahead(turn), a.first)
	return a
}

func (l *line) receive(c *call, r reply, now time.Time) {
	l.clock.hear(r)
	if c.ask != nil {
		l.stockUp(c, r, now)
		r.answers = r.answers[1:]
	}
	// A place is void if a hold covers it, or if it was in a key that has been lost.
	l.stock = slices.DeleteFunc(l.stock, func(p *place) bool { return p.at < r.hold || p.since != r.since })
	for _, e := range c.errands {
		if e.order.answered {
			a := r.answers[0]
			r.answers = r.answers[1:]
			if e.ok = a.permits != refused; !e.ok {
				e.wait = max(a.at.sub(r.now), time.Microsecond) + l.plan.earning(l.wanted-l.stock.remaining())
			}
		}
		close(e.done)
	}
}

// stockUp acts on the answer to the waiters' ask.
func (l *line) stockUp(c *call, r reply, now time.Time) {
	a := r.answers[0]
	if a.permits == stands {
		for _, p := range l.stock {
			p.moving = false
		}
		return
	}
	l.stock = slices.DeleteFunc(l.stock, func(p *place) bool { return p.moving })
	if a.permits == refused {
		l.demand.appetite = 0
		l.turnAway(now, func(permits float64) time.Time {
			if permits < c.ask.first {
				return now // fewer may fit sooner
			}
			return l.clock.local(a.at).Add(l.plan.earning(permits - c.ask.first))
		})
		return
	}
	l.stock = append(l.stock, &place{answer: a, name: c.name, plan: c.plan, since: r.since})
	if a.at.sub(r.now) > longWait {
		l.turnAway(now, func(permits float64) time.Time { return l.soonest(permits, now) })
	}
}

// fail passes err to all who depended on c. Waiters that have their places keep them.
func (l *line) fail(c *call, err error) {
	l.demand.appetite = 0
	l.stock = slices.DeleteFunc(l.stock, func(p *place) bool { return p.moving })
	for covered := l.stock.remaining(); l.wanted > covered; {
		l.remove(l.waiters.Back().Value.(*waiter), err)
	}
	for _, e := range c.errands {
		e.err = err
		close(e.done)
	}
}
