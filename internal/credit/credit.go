// Package credit keeps the permits that have been paid for and not yet used, and
// remembers which charge each came from, so that a true cost settles the right one.
package credit

import (
	"math"
	"sync/atomic"
)

// mostUsed bounds one report of use, so that the sum of many cannot overflow.
const mostUsed = 1 << 50

// A Purse holds permits from one limiter. It is plain data: its owner supplies the
// locking. The zero Purse is empty.
type Purse struct {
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

// Balance returns the number of permits in p.
func (p *Purse) Balance() int { return p.balance }

// Add puts in n permits. settle is nil for a charge that cannot be corrected.
func (p *Purse) Add(n int, settle func(used int)) {
	p.balance += n
	if settle != nil {
		c := &charge{settle: settle, untaken: n}
		c.unsettled.Store(int64(n))
		p.charges = append(p.charges, c)
	}
}

// Take removes n permits, oldest first. n is no more than the balance.
func (p *Purse) Take(n int) (claim Claim) {
	p.balance -= n
	for n > 0 && len(p.charges) > 0 {
		c := p.charges[0]
		s := share{c, min(n, c.untaken)}
		claim, n = append(claim, s), n-s.permits
		if c.untaken -= s.permits; c.untaken == 0 {
			p.charges[0], p.charges = nil, p.charges[1:]
		}
	}
	return claim
}

// A Claim is permits that were taken from a Purse. It is empty if there is nothing to settle.
type Claim []share

type share struct {
	charge  *charge
	permits int
}

// Settle says how many permits were really used. Any excess falls on the newest
// charge. It may call a limiter, and it needs no lock.
func (c Claim) Settle(used int) {
	for i, s := range c {
		part := used
		if i < len(c)-1 {
			part = min(used, s.permits)
		}
		used -= part
		s.charge.used.Add(min(int64(part), mostUsed))
		if s.charge.unsettled.Add(-int64(s.permits)) == 0 {
			s.charge.settle(int(min(s.charge.used.Load(), math.MaxInt)))
		}
	}
}

// Sum adds two counts of permits, neither negative, and stops at the largest int.
func Sum(a, b int) int { return a + min(b, math.MaxInt-a) }
