package redislimit

import "time"

const (
	lateness  = 4 * time.Millisecond  // with which a permit may still be used
	linger    = 10 * time.Millisecond // for which a line with no waiters keeps its stock
	staleNews = time.Second           // a line that has heard nothing for this long asks about holds before it serves
)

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
