package pool

import (
	"context"
	"fmt"
	"time"

	"github.com/drip/drip/internal/order"
)

// An arrival is a request on its way in.
type arrival[T any] struct {
	request[T]
	at    time.Duration // when it joins the line
	key   string
	limit Limit // of its key
}

// A ticket is the place of a submitter who waits for room: first in its lane's
// line for room in the key, then in the pool's line for room in the pool.
type ticket[T any] struct {
	place order.Node[*ticket[T]]
	arrival[T]
	lane   *lane[T]
	line   *order.Line[*ticket[T]] // nil once answered
	answer chan error
}

func (p *Pool[T]) submit(ctx context.Context, a *arrival[T], wait bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if p.cfg.Priority != nil || p.cfg.Keys.Of != nil {
		if err := p.classify(a); err != nil {
			return err
		}
	}
	t, err := p.enter(a, wait && !p.inside(ctx))
	if t == nil {
		return err
	}
	select {
	case err = <-t.answer:
	case <-ctx.Done():
		p.giveUp(t, ctx.Err())
		err = <-t.answer
	}
	*t = ticket[T]{answer: t.answer}
	p.tickets.Put(t)
	return err
}

// classify asks the user's functions for a's priority, key and limit.
func (p *Pool[T]) classify(a *arrival[T]) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = newPanicError(v)
		}
	}()
	if p.cfg.Priority != nil {
		a.priority = p.cfg.Priority(a.value)
	}
	if p.cfg.Keys.Of != nil {
		a.key = p.cfg.Keys.Of(a.value)
	}
	if p.cfg.Keys.Limit != nil {
		if a.limit = p.cfg.Keys.Limit(a.key); !a.limit.valid() {
			return a.limit.check(fmt.Sprintf("Keys.Limit(%q)", a.key))
		}
	}
	return nil
}

// enter accepts a, or refuses it, or else returns a ticket to wait on. The check
// for a closed pool and the admission are one step, so no job slips in between.
func (p *Pool[T]) enter(a *arrival[T], wait bool) (*ticket[T], error) {
	p.mu.Lock()
	defer p.unlock()
	if p.phase != open {
		p.stats.rejected++
		return nil, ErrClosed
	}
	l := p.waiting.lane(a.key, a.limit)
	keyFull := p.keyFull(l)
	if !keyFull && p.waiting.size < p.cfg.Capacity {
		l.size++
		p.accept(a, l)
		return nil, nil
	}
	if !wait {
		p.stats.rejected++
		p.waiting.place(l)
		if keyFull {
			return nil, fmt.Errorf("%w: %q", ErrKeyFull, a.key)
		}
		return nil, ErrFull
	}
	t, _ := p.tickets.Get().(*ticket[T])
	if t == nil {
		t = &ticket[T]{answer: make(chan error, 1)}
	}
	t.place.Value, t.arrival, t.lane = t, *a, l
	if keyFull {
		t.join(&l.blocked)
	} else {
		l.size++
		t.join(&p.blocked)
	}
	p.waiting.place(l)
	return t, nil
}

func (p *Pool[T]) keyFull(l *lane[T]) bool {
	return p.cfg.Keys.Capacity > 0 && l.size >= p.cfg.Keys.Capacity
}

// accept makes a job of a, which is already counted in l's size.
func (p *Pool[T]) accept(a *arrival[T], l *lane[T]) {
	p.stats.accepted++
	j := p.spare.get()
	j.request, j.lane, j.seq = a.request, l, uint64(p.stats.accepted)
	if j.caller != nil {
		j.caller.job = j.ref()
	}
	p.waiting.add(j, a.at)
}

// vacate gives up one place in l, to a submitter who is waiting for it if there is one.
func (p *Pool[T]) vacate(l *lane[T]) {
	l.size--
	if !l.blocked.Empty() && !p.keyFull(l) {
		l.size++
		l.blocked.First().Value.join(&p.blocked)
	}
	p.waiting.place(l)
}

// admitBlocked fills whatever room the pool has, in order of arrival.
func (p *Pool[T]) admitBlocked() {
	for !p.blocked.Empty() && p.waiting.size < p.cfg.Capacity {
		t := p.blocked.First().Value
		p.accept(&t.arrival, t.lane)
		t.reply(nil)
	}
}

// refuseBlocked turns away every submitter who is waiting for room.
func (p *Pool[T]) refuseBlocked() {
	refuseAll := func(line *order.Line[*ticket[T]]) {
		for !line.Empty() {
			p.stats.rejected++
			p.refuse(line.First().Value, ErrClosed)
		}
	}
	for l := range p.waiting.allLanes() {
		refuseAll(&l.blocked)
	}
	refuseAll(&p.blocked)
}

// giveUp answers t with err, unless it has been answered already.
func (p *Pool[T]) giveUp(t *ticket[T], err error) {
	p.mu.Lock()
	defer p.unlock()
	if t.line != nil {
		p.refuse(t, err)
	}
}

func (p *Pool[T]) refuse(t *ticket[T], err error) {
	l, counted := t.lane, t.line == &p.blocked
	t.reply(err)
	if counted {
		p.vacate(l)
	}
}

func (t *ticket[T]) join(line *order.Line[*ticket[T]]) {
	if t.line != nil {
		t.line.Remove(&t.place)
	}
	t.line = line
	line.Push(&t.place, 0)
}

// reply hands t back to its submitter, after which the pool may not touch it.
func (t *ticket[T]) reply(err error) {
	t.line.Remove(&t.place)
	t.line = nil
	t.answer <- err
}
