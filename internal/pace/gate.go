package pace

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/drip/drip/internal/invalid"
)

// searchLimit bounds the time that an Update spends on waiters who stay.
const searchLimit = 512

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
	line   line
}

type waiter struct {
	n        int
	deadline time.Duration
	granted  func(now time.Duration) // may be nil
	leaf     int                     // its place in the line
	wake     chan struct{}           // says "look again": the wait is over, or its time has changed
	over     bool
	err      error
}

// NewGate returns a gate that guards l. Update and View are the ways to reach it.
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
	return Until(now, due), ok
}

// WaitN takes n permits. It fails at once if they cannot be due by ctx's deadline.
func (g *Gate) WaitN(ctx context.Context, n int) error { return g.WaitThen(ctx, n, nil) }

// WaitThen is WaitN that runs granted, if it is not nil, straight after the
// permits are taken and with the ledger still locked.
func (g *Gate) WaitThen(ctx context.Context, n int, granted func(now time.Duration)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w, err := g.join(n, g.clock.Deadline(ctx), granted)
	if w == nil {
		return err
	}
	for {
		nap, over := g.look(w, ctx.Err())
		if over {
			return w.err
		}
		// A new timer for each nap: resetting one makes the runtime go through all of its timers.
		var due <-chan time.Time
		if nap != Never {
			due = time.After(nap)
		}
		select {
		case <-due:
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
	if g.first() == nil {
		change(now)
		return
	}
	burst, end := g.ledger.Burst(), g.ledger.Due(g.wanted())
	change(now)
	if g.ledger.Burst() < burst || g.ledger.Due(g.wanted()) > end {
		g.turnAway(now)
	}
	g.wakeFirst()
}

// View runs f with the ledger locked, and tells it how many permits are being waited for.
func (g *Gate) View(f func(now time.Duration, wanted int64)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.clock.Now()
	g.serve(now)
	f(now, g.wanted())
}

// IfIdle runs f with the ledger locked, unless someone is waiting.
func (g *Gate) IfIdle(f func(now time.Duration)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.first() == nil {
		f(g.clock.Now())
	}
}

// join takes n permits, or refuses them, or else returns a place in line.
func (g *Gate) join(n int, deadline time.Duration, granted func(time.Duration)) (*waiter, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := CheckN(n, g.ledger.Burst()); err != nil {
		return nil, err
	}
	now := g.clock.Now()
	due, ok := g.take(now, n)
	if ok {
		if granted != nil {
			granted(now)
		}
		return nil, nil
	}
	if due > deadline {
		return nil, tooLate(due - now)
	}
	w := &waiter{n: n, deadline: deadline, granted: granted, wake: make(chan struct{}, 1)}
	g.line.push(w)
	return w, nil
}

// take charges n permits if that passes nobody, and otherwise says when it could.
func (g *Gate) take(now time.Duration, n int) (due time.Duration, ok bool) {
	if n == 0 {
		return now, true
	}
	g.serve(now)
	if due = g.ledger.Due(g.wanted() + int64(n)); due > now {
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
	if g.first() != w {
		return Never, w.over
	}
	return g.ledger.Due(int64(w.n)) - now, false
}

// serve grants permits to all at the head of the line whose time has come.
func (g *Gate) serve(now time.Duration) {
	for w := g.first(); w != nil && g.ledger.Due(int64(w.n)) <= now; w = g.first() {
		g.ledger.Woke(now, int64(w.n))
		g.ledger.Take(now, int64(w.n))
		if w.granted != nil {
			w.granted(now)
		}
		g.release(w, nil)
	}
}

// turnAway ends the waits that cannot succeed. It passes over each stretch of the
// line whose last waiter is due by its earliest deadline.
//
// That clears little of a long line in which everyone is close to a deadline, so
// the search gives up after searchLimit looks that find nobody. A waiter whom it
// misses still leaves at the deadline.
func (g *Gate) turnAway(now time.Duration) {
	burst, looks := g.ledger.Burst(), 0
	g.line.sift(func(ahead int64, s stretch) bool {
		looks++
		return int64(s.largest) <= burst && (looks > searchLimit || g.ledger.Due(ahead+s.wanted) <= s.deadline)
	}, func(ahead int64, w *waiter) {
		looks = 0
		err := CheckN(w.n, burst)
		if err == nil {
			err = tooLate(g.ledger.Due(ahead+int64(w.n)) - now)
		}
		g.release(w, err)
	})
}

// release ends w's wait. If w kept the time, the next in line takes that over.
func (g *Gate) release(w *waiter, err error) {
	first := g.first() == w
	g.line.remove(w)
	w.over, w.err = true, err
	Signal(w.wake)
	if first {
		g.wakeFirst()
	}
}

func (g *Gate) wakeFirst() {
	if w := g.first(); w != nil {
		Signal(w.wake)
	}
}

func (g *Gate) first() *waiter { return g.line.all().first }

func (g *Gate) wanted() int64 { return g.line.all().wanted }
