// Package ticker turns time into permits.
//
// A [Rate] says how fast permits are earned, and a burst says how many may be
// saved up while nobody asks. A [TokenBucket] keeps them in a channel that a
// ticker refills, so you can select on it. A [Meter] is the same limit as
// arithmetic on the clock: it has no goroutine, takes weighted permits and can
// correct a charge afterwards. A [Window] allows at most n in any span, for
// servers that count that way. A [Calendar] allows n from one reset to the next,
// such as midnight. A [Keyed] is a Meter for each of many keys. [Slots] caps what
// is under way at once. All are safe for concurrent use, start full, and run
// under testing/synctest.
//
// Timers fire late, so a bucket makes up for its own late wake-ups, by 4 ms at
// most, while demand lasts. That is how a burst of 1 delivers a high rate in
// full, and it gives the bound: in any span T, at most burst + rate × (T + 5 ms)
// permits. Idleness earns the burst and no more.
package ticker

import (
	"context"
	"errors"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
)

// A Limiter is anything to wait on. [TokenBucket], [Meter], [Window] and
// [Calendar] are Limiters, and so is a *rate.Limiter from golang.org/x/time.
type Limiter interface {
	// WaitN returns nil once it has taken n permits. It gives up when ctx ends.
	WaitN(ctx context.Context, n int) error
}

var (
	// ErrInvalid matches every error for bad configuration or a bad argument, from
	// any drip package. The message names the field, the value and what is allowed.
	ErrInvalid = invalid.Err

	// ErrTooLarge matches the error for a wait for more than a limit ever allows at
	// once: its burst, or its size.
	ErrTooLarge = pace.ErrTooLarge

	// ErrUnavailable matches the error from a limiter that cannot answer now, such
	// as one whose server is down. A pool waits it out, and spends no attempt.
	ErrUnavailable = errors.New("drip: limiter unavailable")

	// ErrStopped is the error from a [TokenBucket] that has been stopped.
	ErrStopped = errors.New("drip: stopped")
)
