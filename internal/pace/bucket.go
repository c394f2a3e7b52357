package pace

import (
	"math/bits"
	"time"
)

const (
	// CatchUp is how much of its own lateness a bucket makes good. Timers fire
	// about a millisecond late, so without it a burst of 1 could not pass 1,000/s.
	// It is under the promised 5 ms, which leaves time for a permit to be used.
	CatchUp = 4 * time.Millisecond

	// idleGap is the pause in demand that counts as idleness and ends a catch-up.
	idleGap = 500 * time.Microsecond

	// maxOwed bounds debts and batches, so that sums of permits cannot overflow.
	maxOwed = 1 << 60
)

// A Bucket earns permits at a rate, up to a burst. It is arithmetic alone: its
// owner supplies the time and the locking.
//
// As of the instant at, it holds whole + part/rate.d permits. Every step is in
// 128-bit integers and keeps its remainder, so nothing drifts or overflows.
type Bucket struct {
	rate        Rate
	burst       int64
	whole, part int64         // whole is negative while in debt; 0 <= part < rate.d
	at          time.Duration // in the future while the bucket is held
	behindUntil time.Duration // a catch-up lasts until then, unless demand renews it
}

// NewBucket returns a full bucket.
func NewBucket(r Rate, burst int64) Bucket {
	return Bucket{rate: r, burst: burst, whole: burst}
}

// Rate returns the rate at which b earns.
func (b *Bucket) Rate() Rate { return b.rate }

// Burst returns the most permits that b holds.
func (b *Bucket) Burst() int64 { return b.burst }

// Due returns the first instant at which n permits will have been earned.
func (b *Bucket) Due(n int64) time.Duration {
	if n <= b.whole || b.rate.unlimited {
		return b.at
	}
	// (missing permits × d − part) / n, rounded up.
	hi, lo := mulAdd(n-b.whole-1, b.rate.d, uint64(b.rate.d-b.part)+uint64(b.rate.n-1))
	if hi >= uint64(b.rate.n) {
		return Never
	}
	wait, _ := bits.Div64(hi, lo, uint64(b.rate.n))
	return Add(b.at, time.Duration(min(wait, uint64(Never))))
}

// Full returns the instant from which b is as good as new.
func (b *Bucket) Full() time.Duration { return b.Due(b.burst) }

// Woke tells b that someone who was waiting for n permits is only now looking.
// If they were due earlier, a catch-up begins.
func (b *Bucket) Woke(now time.Duration, n int64) {
	if b.Due(n) < now {
		b.behindUntil = now + idleGap
	}
}

// Owed returns how many permits may be taken now. In a catch-up it can pass the burst.
func (b Bucket) Owed(now time.Duration) int64 {
	if b.rate.unlimited {
		return maxOwed
	}
	b.earn(b.billed(now))
	b.burst = maxOwed
	b.earn(now)
	return b.whole
}

// Take charges n permits, into debt if need be. A negative n gives them back.
func (b *Bucket) Take(now time.Duration, n int64) {
	if b.rate.unlimited {
		return
	}
	b.earn(b.billed(now))
	b.whole = max(b.whole-min(max(n, -maxOwed), maxOwed), -maxOwed)
	if n < 0 {
		b.spill(b.burst)
	}
	if now < b.behindUntil {
		b.behindUntil = now + idleGap
	}
}

// SetRate changes the rate, and keeps what has been earned, fractions included.
func (b *Bucket) SetRate(now time.Duration, r Rate) {
	if r == b.rate {
		return
	}
	b.earn(b.billed(now))
	if r.unlimited || b.rate.unlimited {
		b.whole, b.part = b.burst, 0
	} else {
		hi, lo := mulAdd(b.part, r.d, 0)
		part, _ := bits.Div64(hi, lo, uint64(b.rate.d))
		b.part = int64(part)
	}
	b.rate = r
}

// SetBurst changes the burst. A larger one has to be earned.
func (b *Bucket) SetBurst(now time.Duration, burst int64) {
	if burst == b.burst {
		return
	}
	b.earn(b.billed(now))
	b.burst = burst
	b.spill(burst)
}

// Hold lets nothing fall due before until, and at most keep permits then.
func (b *Bucket) Hold(until time.Duration, keep int64) {
	b.earn(until)
	b.spill(keep)
}

// billed returns the instant as of which a permit taken now is charged.
// Backdating it is how a catch-up keeps what would have spilled meanwhile.
func (b *Bucket) billed(now time.Duration) time.Duration {
	if now < b.behindUntil {
		return now - CatchUp
	}
	return now
}

// earn brings b forward to the given instant. An earlier one earns nothing.
func (b *Bucket) earn(to time.Duration) {
	if to <= b.at {
		return
	}
	elapsed := int64(to - b.at)
	b.at = to
	if b.rate.unlimited {
		return
	}
	// Due rounds up to a nanosecond. What is earned within that one does not
	// spill, or a rate such as 3/s would lose a sliver with every permit.
	hi, lo := mulAdd(elapsed, b.rate.n, uint64(b.part))
	brimHi, brimLo := mulAdd(max(b.burst-b.whole, 0), b.rate.d, uint64(b.rate.n))
	if hi > brimHi || hi == brimHi && lo >= brimLo {
		b.whole, b.part = b.burst, 0
		return
	}
	whole, part := bits.Div64(hi, lo, uint64(b.rate.d))
	b.whole, b.part = b.whole+int64(min(whole, 2*maxOwed)), int64(part)
}

func (b *Bucket) spill(keep int64) {
	if b.whole >= keep {
		b.whole, b.part = keep, 0
	}
}

// mulAdd returns x × y + z in 128 bits. Neither x nor y may be negative.
func mulAdd(x, y int64, z uint64) (hi, lo uint64) {
	hi, lo = bits.Mul64(uint64(x), uint64(y))
	lo, carry := bits.Add64(lo, z, 0)
	return hi + carry, lo
}
