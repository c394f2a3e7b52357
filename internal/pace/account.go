package pace

import (
	"math"
	"time"
)

// An Account is a Bucket whose charges can be put right afterwards. It is the
// [Ledger] of a meter.
//
// A refund cannot simply be added back. Had the charge been smaller, the bucket
// might have been full for a while since, and would have earned nothing then. So
// a refund is at most the least that the bucket has been short of full since the
// charge, which is what unpaid keeps track of.
type Account struct {
	Bucket
	unpaid stack
}

// A Receipt names a charge to the Account that made it. The zero Receipt is for a
// charge of which nothing can be refunded.
type Receipt struct{ layer *layer }

// NewAccount returns a full account.
func NewAccount(r Rate, burst int64) Account { return Account{Bucket: NewBucket(r, burst)} }

// Burst returns the most permits that a can grant at once: any number, if it is unlimited.
func (a *Account) Burst() int64 {
	if a.rate.unlimited {
		return math.MaxInt64
	}
	return a.burst
}

// Take is as [Bucket.Take].
func (a *Account) Take(now time.Duration, n int64) {
	a.payOff(now)
	a.Bucket.Take(now, n)
	a.keepHold(now)
}

// TryN is [Gate.TryN] for an account that nobody waits for.
func (a *Account) TryN(now time.Duration, n int) (wait time.Duration, ok bool) {
	if n < 0 || int64(n) > a.Burst() {
		return Never, false
	}
	if due := a.Due(int64(n)); due > now && n > 0 {
		return Until(now, due), false
	}
	a.Take(now, int64(n))
	return 0, true
}

// SetRate is as [Bucket.SetRate].
func (a *Account) SetRate(now time.Duration, r Rate) {
	a.payOff(now)
	a.Bucket.SetRate(now, r)
	a.keepHold(now)
}

// SetBurst is as [Bucket.SetBurst].
func (a *Account) SetBurst(now time.Duration, burst int64) {
	a.payOff(now)
	a.Bucket.SetBurst(now, burst)
}

// HoldFor lets nothing fall due for d, and one permit at most then.
func (a *Account) HoldFor(now, d time.Duration) {
	if d > 0 {
		a.Hold(Add(now, d), 1)
		a.unpaid.trim(a.shortOf(1))
	}
}

// Remaining returns the permits that are free now, and the time until all are,
// given that wanted permits are being waited for.
func (a *Account) Remaining(now time.Duration, wanted int64) (n int, full time.Duration) {
	if wanted == 0 && a.at <= now {
		n = int(min(max(a.Owed(now), 0), a.burst))
	}
	return n, Until(now, a.Due(a.burst+wanted))
}

// Open returns the receipt for the charge that was last taken.
func (a *Account) Open() Receipt { return Receipt{a.unpaid.push(a.shortOf(a.burst))} }

// Settle closes a charge that cost extra permits more than was taken for it. They
// are charged now. If extra is negative, what can still be refunded of it is.
func (a *Account) Settle(now time.Duration, r Receipt, extra int64) {
	// payOff rounds, and a refund has no need of it: the bucket spills what does not fit.
	if refund := a.unpaid.settle(r.layer, max(-extra, 0)); refund > 0 {
		a.Bucket.Take(now, -refund)
	} else if extra > 0 {
		a.Take(now, extra)
	}
}

// payOff sets what has been earned against the open charges. It comes before each
// change that could leave the bucket further from full.
func (a *Account) payOff(now time.Duration) {
	if a.unpaid.top != nil {
		a.earn(a.billed(now))
		a.unpaid.trim(a.shortOf(a.burst))
	}
}

// keepHold stops a change during a hold from saving up a burst for its end.
func (a *Account) keepHold(now time.Duration) {
	if now < a.at {
		a.spill(1)
		a.unpaid.trim(a.shortOf(1))
	}
}

// shortOf returns how many whole permits a lacks of level. Rounding down can cost
// a refund a fraction of a permit, but never makes it too large.
func (a *Account) shortOf(level int64) int64 {
	if a.rate.unlimited {
		return 0
	}
	return max(level-a.whole-min(a.part, 1), 0)
}
