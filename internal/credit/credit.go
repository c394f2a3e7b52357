// Package credit keeps the permits that have been paid for and not yet used, and
// remembers which charge each came from, so that a true cost settles the right one.
package credit

import (
	"math"
	"sync/atomic"
)

// mostUsed bounds one report of use, so that the sum of many cannot overflow.
const mostUsed = 1 << 50

// A Credit holds permits from one limiter. It is plain data: its owner supplies the
// locking. The zero Credit is empty.
type Credit struct {
	balance int
	charges []*charge // those that can be settled and have permits left, oldest first
}

// A charge is one payment. Its permits may go to several attempts, and it is
// settled when the last of them has said what it used.
type charge struct {
	settle    func(used int)
	untaken   int
	unsettled atomic.Int64
	used      atomic.Int64
}

// Balance returns the number of permits in c.
func (c *Credit) Balance() int { return c.balance }

// Add puts in n permits. settle is nil for a charge that cannot be corrected.
func (c *Credit) Add(n int, settle func(used int)) {
	c.balance += n
	if settle != nil {
		paid := &charge{settle: settle, untaken: n}
		paid.unsettled.Store(int64(n))
		c.charges = append(c.charges, paid)
	}
}

// Take removes n permits, oldest first. n is no more than the balance.
func (c *Credit) Take(n int) (g Grant) {
	c.balance -= n
	for n > 0 && len(c.charges) > 0 {
		oldest := c.charges[0]
		p := part{oldest, min(n, oldest.untaken)}
		g, n = append(g, p), n-p.permits
		if oldest.untaken -= p.permits; oldest.untaken == 0 {
			c.charges[0], c.charges = nil, c.charges[1:]
		}
	}
	return g
}

// Spend is Take for permits that count as used. It calls no limiter. A charge that is
// spent whole needs no settling, and the rest of one is settled by the Take that empties c.
func (c *Credit) Spend(n int) {
	for _, p := range c.Take(n) {
		p.record(p.permits)
	}
}

// A Grant is permits that were taken from a Credit. It is empty if there is nothing to settle.
type Grant []part

type part struct {
	charge  *charge
	permits int
}

// Settle says how many permits were really used. Any excess falls on the newest
// charge. It may call a limiter, and it needs no lock.
func (g Grant) Settle(used int) {
	for i, p := range g {
		n := used
		if i < len(g)-1 {
			n = min(used, p.permits)
		}
		if used -= n; p.record(n) {
			p.charge.settle(int(min(p.charge.used.Load(), math.MaxInt)))
		}
	}
}

// record notes what p's permits came to, and reports whether they were the last of their charge.
func (p part) record(used int) (last bool) {
	p.charge.used.Add(min(int64(used), mostUsed))
	return p.charge.unsettled.Add(-int64(p.permits)) == 0
}

// Sum adds two counts of permits, neither negative, and stops at the largest int.
func Sum(a, b int) int { return a + min(b, math.MaxInt-a) }
