package pool

import (
	"cmp"
	"fmt"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/ticker"
)

// A Limit is a rate and the kind of bucket that keeps it. The zero Limit is no limit.
//
// A *Limit is a flag.Value, and goes to and from text, and so JSON; see [ParseLimit].
type Limit struct {
	kind  kind
	rate  ticker.Rate
	burst int
}

type kind uint8

const (
	noBucket kind = iota
	leakyBucket
	tokenBucket
)

// LeakyBucket returns a limit that spaces starts evenly and saves nothing up.
// From 200,000 a second, the jobs that are due within 10 µs start together.
func LeakyBucket(r ticker.Rate) Limit { return Limit{leakyBucket, r, 1} }

// TokenBucket returns a limit that lets burst jobs start at once after a lull,
// and then keeps to the rate. The burst is from 1 to 4,194,304.
func TokenBucket(r ticker.Rate, burst int) Limit { return Limit{tokenBucket, r, burst} }

// Rate returns l's rate. The zero Limit has the zero Rate, which is invalid, so a
// plan that is missing from a map is an error wherever its rate is used.
func (l Limit) Rate() ticker.Rate { return l.rate }

// Burst returns how many jobs l lets start at once: 1 for a leaky bucket, and 0
// for the zero Limit.
func (l Limit) Burst() int { return l.burst }

// String returns l as the call that makes it, such as "TokenBucket(10/s, 5)".
func (l Limit) String() string {
	switch l.kind {
	case leakyBucket:
		return fmt.Sprintf("LeakyBucket(%v)", l.rate)
	case tokenBucket:
		return fmt.Sprintf("TokenBucket(%v, %d)", l.rate, l.burst)
	}
	return "no limit"
}

func (l Limit) valid() bool {
	return pace.Rate(l.rate).Valid() && 1 <= l.burst && l.burst <= pace.MaxTokens
}

// check returns an error that names field unless l is valid.
func (l Limit) check(field string) error {
	if l.kind == noBucket {
		return invalid.Value(field, "the zero Limit", "LeakyBucket or TokenBucket, at ticker.Unlimited() for no limit")
	}
	return cmp.Or(pace.Rate(l.rate).Check(field+" rate"), invalid.Range(field+" burst", l.burst, 1, pace.MaxTokens))
}
