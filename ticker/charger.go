package ticker

import (
	"context"
	"sync/atomic"
)

// A Charger is a Limiter whose charge can be put right once the true cost is
// known. [Meter], [Window], [Calendar] and the limiters of a [Keyed] are Chargers.
type Charger interface {
	Limiter

	// Charge is WaitN. settle replaces n with what was really used, in that same
	// charge, and leaves the limiter no fuller than if used had been charged at
	// first. used may be more than n. Zero is a refund, and a negative number keeps
	// the estimate, as does never calling settle.
	//
	// settle may be called from any goroutine and at any later time, and only its
	// first call counts. It is nil if Charge returns an error.
	Charge(ctx context.Context, n int) (settle func(used int), err error)
}

// settleOnce returns the settle function for a charge of n. Its first call tells
// correct how many permits were used beyond n, which is negative for a refund.
func settleOnce(n int, correct func(extra int64)) func(used int) {
	var settled atomic.Bool
	return func(used int) {
		if used < 0 {
			used = n
		}
		if !settled.Swap(true) {
			correct(int64(used - n))
		}
	}
}
