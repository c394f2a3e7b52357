package redislimit

import (
	"math"
	"slices"
	"time"
)

const (
	// A turn is how much of the rate one place may cover.
	shortestTurn, longestTurn = 10 * time.Millisecond, 250 * time.Millisecond

	// longWait is how far off a place must be for every deadline in the line to be checked again.
	longWait = 100 * time.Millisecond
)

// turn is long enough for the next place to be reserved while one is being used.
func (l *line) turn() time.Duration {
	return min(max(3*l.clock.roundTrip, shortestTurn), longestTurn)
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
