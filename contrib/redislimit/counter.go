package redislimit

import (
	"container/list"
	"context"
	_ "embed" // for the script
	"errors"
	"fmt"
	"time"
)

const (
	// While a calendar is used up, Redis is asked about refunds less and less often.
	shortestPoll, longestPoll = 100 * time.Millisecond, 10 * time.Second

	// anyPeriod stands for whichever period a change arrives in.
	anyPeriod = instant(0)
)

var (
	//go:embed calendar.lua
	calendarSource string

	calendarScript = newScript("a calendar in format 1", calendarSource)
)

// A counter is one process's business with one calendar's key. Its goroutine makes one
// call at a time, for all that has come up since the last, and ends when nothing has.
type counter struct {
	*counters
	key  string
	wake chan struct{}

	terms   terms
	takers  list.List           // of *taker, first come, first served
	changes map[instant]float64 // by period
	sent    *receipt            // for the changes
	blocked time.Time           // the reset that the first taker waits for, or zero
	poll    time.Duration
}

type taker struct {
	ctx      context.Context
	permits  float64
	deadline time.Time

	element *list.Element // nil once it has left the line
	done    chan struct{} // closed then
	period  instant
	expires time.Time
	err     error
}

// A batch is what goes in one call.
type batch struct {
	terms   terms
	takers  []*taker
	changes map[instant]float64
	sent    *receipt
}

// A usage is the script's reply to a batch.
type usage struct {
	period instant
	taken  int // takers, from the first

	earliestReset, latestReset time.Time // between which the period ends, on this process's clock
}

func (c *counter) join(w *taker) {
	if w.element = c.takers.PushBack(w); c.takers.Len() == 1 {
		c.retry()
	}
	c.turnAway(w)
}

// turnAway fails w if the line waits for a reset that comes too late for it.
func (c *counter) turnAway(w *taker) {
	if wait := time.Until(c.blocked); wait > 0 && c.blocked.After(w.deadline) {
		c.remove(w, tooLate(wait))
	}
}

// remove ends w's wait, unless it has ended.
func (c *counter) remove(w *taker, err error) {
	if w.element != nil {
		c.takers.Remove(w.element)
		w.element, w.err = nil, err
		close(w.done)
	}
}

// retry has the next call made without delay.
func (c *counter) retry() {
	c.blocked, c.poll = time.Time{}, 0
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *counter) run() {
	for b, ok := c.nextBatch(); ok; b, ok = c.nextBatch() {
		t, err := c.send(b)
		if err == nil {
			pause := c.receive(b, t)
			b.sent.end(nil)
			select {
			case <-time.After(pause):
			case <-c.wake:
			}
			continue
		}
		o := outageOf(err)
		owing := c.fail(b, err, o != nil)
		if b.sent.end(err); owing {
			over := make(chan struct{})
			stop := o.afterwards(func() { close(over) })
			select {
			case <-over:
			case <-c.wake:
			}
			stop()
		}
	}
}

// nextBatch reports false, and forgets the counter, if there is nothing to send.
func (c *counter) nextBatch() (b batch, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.wake: // this batch has whatever that was for
	default:
	}
	b = batch{terms: c.terms, changes: c.changes, sent: c.sent}
	c.changes, c.sent = map[instant]float64{}, nil
	for e := c.takers.Front(); e != nil && len(b.takers) < maxBatch; {
		w := e.Value.(*taker)
		e = e.Next()
		if err := checkN(w.permits, c.terms.size); err != nil { // the size has been lowered
			c.remove(w, err)
		} else {
			b.takers = append(b.takers, w)
		}
	}
	if ok = len(b.takers) > 0 || len(b.changes) > 0; !ok {
		delete(c.keys, c.key)
	}
	return b, ok
}

// send takes a second call at the start of a period, which is worked out from Redis's time.
func (c *counter) send(b batch) (usage, error) {
	ctx := context.Background() // for its values, such as a trace
	if len(b.takers) > 0 {
		ctx = b.takers[0].ctx
	}
	probe := func() command { return batch{}.command(c.key, newName(), 0, [3]instant{}) }
	var resets [3]instant
	for range 3 {
		r, _, err := c.link.call(ctx, b.command(c.key, c.caller, c.calls.Add(1), resets), probe)
		if err != nil {
			return usage{}, err
		}
		now, period, ends := instant(r.numbers[0]), instant(r.numbers[1]), instant(r.numbers[2])
		if period != 0 {
			return usage{period, int(r.numbers[3]), r.sent.Add(ends.sub(now)), r.received.Add(ends.sub(now))}, nil
		}
		if resets, err = b.terms.resets(now); err != nil {
			return usage{}, err
		}
	}
	return usage{}, asUnavailable(errors.New("the calendar resets sooner than Redis answers"))
}

func (b batch) command(key, caller string, number int64, resets [3]instant) command {
	args := []any{caller, number, b.terms.size, int64(resets[0]), int64(resets[1]), int64(resets[2])}
	for period, permits := range b.changes {
		args = append(args, fmt.Sprintf("add %d %.0f", period, permits))
	}
	for _, w := range b.takers {
		args = append(args, fmt.Sprintf("take %.0f", w.permits))
	}
	return command{calendarScript, key, args, 4}
}

// receive serves the takers that fitted, and returns how long to leave before the next call.
func (c *counter) receive(b batch, t usage) (pause time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.blocked = (time.Time{}); !time.Now().Before(t.earliestReset) {
		return time.Until(t.latestReset) // the permits may be from before the reset
	}
	for _, w := range b.takers[:t.taken] {
		if w.element == nil {
			c.changes[t.period] -= w.permits
			continue
		}
		w.period, w.expires = t.period, t.earliestReset
		c.remove(w, nil)
	}
	if t.taken == len(b.takers) || b.takers[t.taken].element == nil || len(c.changes) > 0 || c.terms.size != b.terms.size {
		return 0
	}

	// Those who ask for less than a taker that gives up may still fit, if they are now first.
	c.blocked = t.earliestReset
	tooMany := b.takers[t.taken].permits
	for e := c.takers.Front(); e != nil; {
		w, first := e.Value.(*taker), e.Prev() == nil
		if first && w.permits < tooMany {
			break
		}
		e = e.Next()
		c.turnAway(w)
	}
	if first := c.takers.Front(); first == nil || first.Value.(*taker).permits < tooMany {
		c.retry()
	}
	c.poll = min(max(2*c.poll, shortestPoll), longestPoll)
	return min(c.poll, time.Until(t.latestReset))
}

// fail passes err to every taker, and reports whether it has kept debts for a later call.
// One that Redis did get then counts twice, which is safe. A refund would not be.
func (c *counter) fail(b batch, err error, keepDebts bool) (owing bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.takers.Len() > 0 {
		c.remove(c.takers.Front().Value.(*taker), err)
	}
	for period, permits := range b.changes {
		if keepDebts && permits > 0 {
			c.changes[period] += permits
			owing = true
		}
	}
	return owing
}
