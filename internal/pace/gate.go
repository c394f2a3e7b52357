package pace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/order"
)

// ErrTooLarge is known to users as ticker.ErrTooLarge.
var ErrTooLarge = errors.New("drip: more permits than the limit ever allows at once")

// CheckN returns an error unless a limit with this burst can ever grant n permits.
func CheckN(n int, burst int64) error {
	if int64(n) > burst {
		return fmt.Errorf("%w: asked for %d, at most %d", ErrTooLarge, n, burst)
	}
	return invalid.Negative("number of permits", n)
}

// A Ledger says when permits fall due, and records those taken. [Bucket] is one,
// and documents the methods. Due is also asked about more than the burst, for a
// whole line of waiters; then it may be early, but never late.
type Ledger interface {
	Burst() int64
	Due(n int64) time.Duration
	Woke(now time.Duration, n int64)
	Take(now time.Duration, n int64)
}

// A Gate hands out a Ledger's permits, first come, first served. It has no
// goroutine: the first waiter keeps the time for all. A permit is charged only
// when it is granted, so a waiter who leaves has nothing to give back.
type Gate struct {
	clock Clock

	mu     sync.Mutex
	ledger Ledger
	line   order.Line[*waiter]
	wanted int64 // by all in line
}

type waiter struct {
	place    order.Node[*waiter]
	n        int
	deadline time.Duration
	wake     chan struct{} // says "look again": the wait is over, or its time has changed
	over     bool
	err      error
}

// NewGate returns a gate to l, which from now on may be touched only in Update.
func NewGate(c Clock, l Ledger) *Gate { return &Gate{clock: c, ledger: l} }

// TryN takes n permits, or says how long until it could: Never, if n is out of range.
func (g *Gate) TryN(n int) (wait time.Duration, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if n < 0 || int64(n) > g.ledger.Burst() {
		return Never, false
	}
	now := g.clock.Now()
	due, ok := g.take(now, n)
	switch {
	case ok:
		return 0, true
	case due == Never:
		return Never, false
	}
	return due - now, false
}

// WaitN takes n permits. It fails at once if they cannot be due by ctx's deadline.
func (g *Gate) WaitN(ctx context.Context, n int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w, err := g.join(n, g.clock.Deadline(ctx))
	if w == nil {
		return err
	}
	timer := time.NewTimer(Never)
	defer timer.Stop()
	for {
		nap, over := g.look(w, ctx.Err())
		if over {
			return w.err
		}
		if nap != Never {
			timer.Reset(nap)
		}
		select {
		case <-timer.C:
		case <-w.wake:
		case <-ctx.Done():
		}
	}
}

// Update runs change with the ledger locked, then re-times those who wait and
// turns away any whose wait has become hopeless.
func (g *Gate) Update(change func(now time.Duration)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.clock.Now()
	g.serve(now)
	if g.line.Empty() {
		change(now)
		return
	}
	burst, end := g.ledger.Burst(), g.ledger.Due(g.wanted)
	change(now)
	if g.ledger.Burst() < burst || g.ledger.Due(g.wanted) > end {
		g.turnAway(now)
	}
	g.wakeFirst()
}

// IfIdle runs f with the ledger locked, unless someone is waiting.
func (g *Gate) IfIdle(f func(now time.Duration)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.line.Empty() {
		f(g.clock.Now())
	}
}

// join takes n permits, or refuses them, or else returns a place in line.
func (g *Gate) join(n int, deadline time.Duration) (*waiter, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := CheckN(n, g.ledger.Burst()); err != nil {
		return nil, err
	}
	now := g.clock.Now()
	due, ok := g.take(now, n)
	if ok {
		return nil, nil
	}
	if due > deadline {
		return nil, tooLate(due - now)
	}
	w := &waiter{n: n, deadline: deadline, wake: make(chan struct{}, 1)}
	w.place.Value = w
	g.line.Push(&w.place, 0)
	g.wanted += int64(n)
	return w, nil
}

// take charges n permits if that passes nobody, and otherwise says when it could.
func (g *Gate) take(now time.Duration, n int) (due time.Duration, ok bool) {
	if n == 0 {
		return now, true
	}
	g.serve(now)
	if due = g.ledger.Due(g.wanted + int64(n)); due > now {
		return due, false
	}
	g.ledger.Take(now, int64(n))
	return now, true
}

// look reports whether w's wait is over, and if not, how long w may sleep.
func (g *Gate) look(w *waiter, cancelled error) (nap time.Duration, over bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if cancelled != nil && !w.over {
		g.release(w, cancelled)
	}
	now := g.clock.Now()
	g.serve(now)
	if g.line.First() != &w.place {
		return Never, w.over
	}
	return g.ledger.Due(int64(w.n)) - now, false
}

// serve grants permits to all at the head of the line whose time has come.
func (g *Gate) serve(now time.Duration) {
	for !g.line.Empty() {
		w := g.line.First().Value
		if g.ledger.Due(int64(w.n)) > now {
			return
		}
		g.ledger.Woke(now, int64(w.n))
		g.ledger.Take(now, int64(w.n))
		g.release(w, nil)
	}
}

func (g *Gate) turnAway(now time.Duration) {
	var ahead int64
	for _, w := range slices.Collect(g.line.All()) {
		err := CheckN(w.n, g.ledger.Burst())
		if due := g.ledger.Due(ahead + int64(w.n)); err == nil && due > w.deadline {
			err = tooLate(due - now)
		}
		if err != nil {
			g.release(w, err)
		} else {
			ahead += int64(w.n)
		}
	}
}

// release ends w's wait. If w kept the time, the next in line takes that over.
func (g *Gate) release(w *waiter, err error) {
	first := g.line.First() == &w.place
	g.line.Remove(&w.place)
	g.wanted -= int64(w.n)
	w.over, w.err = true, err
	Signal(w.wake)
	if first {
		g.wakeFirst()
	}
}

func (g *Gate) wakeFirst() {
	if first := g.line.First(); first != nil {
		Signal(first.Value.wake)
	}
}
