package redislimit

import (
	"container/list"
	"context"
	_ "embed" // for the script
	"fmt"
	"time"
)

const (
	renewEvery = time.Second

	// leaseTrusted is how long after sending a call its lease is counted on. Redis keeps it
	// two seconds longer, for clocks that drift and for holders to stop.
	leaseTrusted = 10 * time.Second
)

var (
	//go:embed slots.lua
	slotsSource string

	slotsScript = newScript("slots in format 1", slotsSource)
)

// A lease is all that one process holds and wants of one key's slots. Each call to Redis
// states the whole of it, and renews it. Everything that happens to a lease ends in step.
// Its only goroutine is that of its one call.
type lease struct {
	*Slots
	key   string // in Redis
	size  float64
	timer *time.Timer
	gone  bool

	waiters list.List           // of *claim, by ticket
	holders map[*claim]struct{} // not counting those whose slots have been lost
	held    float64             // counting those: their work may still be under way

	since    instant   // names Redis's record of the lease
	trusted  time.Time // until when that record is sure to last
	standing int64     // the last ticket that Redis may grant unasked
	changed  bool      // there is something to say that should not wait for the renewal
	sent     *receipt  // for that
	calling  bool
	renewAt  time.Time
	recovery func() // if not nil, it stops the wait for an outage to end
}

// A claim is one Acquire.
type claim struct {
	ctx    context.Context
	n      float64
	ticket int64

	element *list.Element // nil once it has left the line
	done    chan struct{} // closed then
	err     error
	lost    chan struct{}
}

// update makes a change and takes a step, unless the lease has been forgotten.
func (l *lease) update(change func(now time.Time)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.gone {
		return
	}
	now := time.Now()
	l.lapse(now)
	change(now)
	l.step(now)
}

// lapse stops counting on a lease that has not been renewed in time.
func (l *lease) lapse(now time.Time) {
	if !now.Before(l.trusted) {
		l.since = 0
		l.lose()
	}
}

// step calls Redis if that is due, and sets the timer for what is due next.
func (l *lease) step(now time.Time) {
	first := l.waiters.Front()
	due := l.changed || first != nil && first.Value.(*claim).ticket > l.standing
	switch {
	case l.calling:
	case !due && l.idle() && (l.recovery == nil || l.since == 0): // Redis knows, or its record will run out
		l.forget()
		return
	case due || !now.Before(l.renewAt):
		l.call(now)
	}
	wake := l.renewAt
	if l.calling {
		wake = now.Add(leaseTrusted) // the reply comes first
	}
	if l.trusted.After(now) && l.trusted.Before(wake) {
		wake = l.trusted
	}
	if l.timer == nil {
		l.timer = time.AfterFunc(wake.Sub(now), func() { l.update(func(time.Time) {}) })
	} else {
		l.timer.Reset(wake.Sub(now))
	}
}

func (l *lease) idle() bool { return l.held == 0 && l.waiters.Len() == 0 }

func (l *lease) forget() {
	l.gone = true
	l.timer.Stop()
	l.stopRecovery()
	delete(l.leases, l.key)
}

func (l *lease) stopRecovery() {
	if l.recovery != nil {
		l.recovery()
		l.recovery = nil
	}
}

// remove ends c's wait, with its slots if err is nil.
func (l *lease) remove(c *claim, err error) {
	l.waiters.Remove(c.element)
	if c.element, c.err = nil, err; err == nil {
		l.holders[c] = struct{}{}
		l.held += c.n
	}
	close(c.done)
}

// drop gives up c, which may be waiting or holding. If that leaves the lease idle, it
// returns the receipt for telling Redis.
func (l *lease) drop(c *claim, err error) (sent *receipt) {
	l.update(func(time.Time) {
		switch {
		case c.element != nil:
			l.remove(c, err)
			l.changed = l.changed || c.ticket <= l.standing
		case c.err == nil:
			delete(l.holders, c)
			l.held, l.changed = l.held-c.n, true
		}
		if l.changed && l.idle() {
			l.sent = l.sent.orNew()
			sent = l.sent
		}
	})
	return sent
}

func (l *lease) resize(size float64) {
	if size == l.size {
		return
	}
	l.size, l.changed = size, true
	for e := l.waiters.Front(); e != nil; {
		c := e.Value.(*claim)
		e = e.Next()
		if err := checkN(c.n, size); err != nil {
			l.remove(c, err)
		}
	}
}

// grant serves the waiters up to a ticket, if Redis's record is the one that is counted on.
func (l *lease) grant(since instant, ticket int64) {
	if since != l.since {
		l.changed = true // the reply to that will say
		return
	}
	for e := l.waiters.Front(); e != nil && e.Value.(*claim).ticket <= ticket; e = l.waiters.Front() {
		l.remove(e.Value.(*claim), nil)
	}
}

func (l *lease) lose() {
	for c := range l.holders {
		close(c.lost)
	}
	clear(l.holders)
}

func (l *lease) call(now time.Time) {
	l.serial++
	c := command{slotsScript, l.key, []any{l.name, l.serial, l.size, l.held, int64(l.since), now.Sub(l.cutOff) < leaseTrusted}, 4}
	ctx := context.Background() // for its values, such as a trace
	for e, i := l.waiters.Front(), 0; e != nil && i < maxBatch; e, i = e.Next(), i+1 {
		w := e.Value.(*claim)
		ctx, c.args, l.standing = w.ctx, append(c.args, fmt.Sprintf("%d:%.0f", w.ticket, w.n)), w.ticket
	}
	probe := func() command { return command{slotsScript, l.key, []any{newName(), 0, 0, 0, 0, true}, 4} }
	sent := l.sent
	l.calling, l.changed, l.sent, l.renewAt = true, false, nil, now.Add(renewEvery)
	go func() {
		r, where, err := l.link.call(ctx, c, probe)
		l.update(func(now time.Time) {
			l.calling = false
			l.stopRecovery()
			if err != nil {
				l.fail(err, now)
			} else {
				l.receive(r, where, now)
			}
		})
		sent.end(err)
	}()
}

func (l *lease) receive(r result, where shard, now time.Time) {
	since, granted, standing, used := instant(r.numbers[0]), r.numbers[1], r.numbers[2], float64(r.numbers[3])
	if since != l.since && l.held > 0 {
		l.changed = true // Redis had lost the lease, and a grant may have come since the call was sent
		if used > l.size {
			l.lose()
		}
	}
	l.since, l.trusted, l.standing = since, r.sent.Add(leaseTrusted), standing
	l.lapse(now) // this process may have been stopped since
	if l.grant(since, granted); standing > granted {
		l.listen(where, now)
	}
}

// fail passes err to the waiters. Holders keep their slots for as long as the lease is trusted.
func (l *lease) fail(err error, now time.Time) {
	for l.waiters.Len() > 0 {
		l.remove(l.waiters.Front().Value.(*claim), err)
	}
	if o := outageOf(err); o != nil {
		l.cutOff = now
		l.recovery = o.afterwards(func() { l.update(func(time.Time) { l.changed = true }) })
	}
}
