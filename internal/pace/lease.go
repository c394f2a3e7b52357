package pace

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	recalled = math.MinInt64
	maxParts = 1 << 61 // bounds each term of a lease's sums
)

// A SharedAccount is an Account that can lend its level out as a single word, so
// that a permit costs one reading of the clock and one compare-and-swap.
//
// Try takes no lock. The other methods run under a Gate's, and each ends the lease first.
type SharedAccount struct {
	account Account
	lease   atomic.Pointer[lease]
}

// A lease counts in a Bucket's parts: d make a permit, and n are earned each nanosecond.
type lease struct {
	from, until time.Duration // after until, the parts would overflow
	n, d, brim  int64

	_    [64]byte     // keeps the word that changes off the cache line of those that do not
	full atomic.Int64 // the bucket is full once this many parts have been earned since from
}

// NewSharedAccount returns a full account.
func NewSharedAccount(r Rate, burst int64) *SharedAccount {
	return &SharedAccount{account: NewAccount(r, burst)}
}

// Try takes a permit if one is due. Without a lease it cannot tell, and known is false.
func (s *SharedAccount) Try(c Clock) (ok, known bool) {
	l := s.lease.Load()
	if l == nil {
		return false, false
	}
	for {
		seen, now := l.full.Load(), c.Now()
		if seen == recalled || now > l.until {
			return false, false
		}
		earned := int64(now-l.from) * l.n
		if seen+l.d-earned > l.brim {
			return false, true
		}
		// If others got in first, our reading of the clock can still grant, but it is too old to refuse.
		for full := l.full.Load(); full != recalled && full+l.d-earned <= l.brim; full = l.full.Load() {
			next := full + l.d
			if full <= earned-l.n { // it has spilled, by the rule of Bucket.earn
				next = earned + l.d
			}
			if l.full.CompareAndSwap(full, next) {
				return true, true
			}
		}
	}
}

// Lend starts a lease if the account's state fits in one, which an open charge does not.
// A lease knows nothing of waiters, so it runs under [Gate.IfIdle].
func (s *SharedAccount) Lend(now time.Duration) {
	b := s.Recall()
	n, d := b.rate.n, b.rate.d
	if b.rate.unlimited || b.unpaid.top != nil || now < max(b.at, b.behindUntil) || n > maxParts/int64(time.Millisecond) {
		return
	}
	if b.earn(now); max(b.burst, b.whole, b.burst-b.whole) > maxParts/d {
		return
	}
	l := &lease{from: now, until: Add(now, time.Duration(maxParts/n)), n: n, d: d, brim: b.burst * d}
	l.full.Store((b.burst-b.whole)*d - b.part)
	s.lease.Store(l)
}

// Recall ends any lease, and returns the account with all that was taken under it charged.
func (s *SharedAccount) Recall() *Account {
	b := &s.account
	if l := s.lease.Load(); l != nil {
		s.lease.Store(nil)
		level := l.brim - l.full.Swap(recalled) // as of l.from, so it is often a debt
		if b.whole, b.part = level/l.d, level%l.d; b.part < 0 {
			b.whole, b.part = b.whole-1, b.part+l.d
		}
	}
	return b
}

// Burst is as [Account.Burst].
func (s *SharedAccount) Burst() int64 { return s.Recall().Burst() }

// Due is as [Bucket.Due].
func (s *SharedAccount) Due(n int64) time.Duration { return s.Recall().Due(n) }

// Woke is as [Bucket.Woke].
func (s *SharedAccount) Woke(now time.Duration, n int64) { s.Recall().Woke(now, n) }

// Take is as [Account.Take].
func (s *SharedAccount) Take(now time.Duration, n int64) { s.Recall().Take(now, n) }
