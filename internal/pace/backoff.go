package pace

import (
	"math/rand/v2"
	"time"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

// Backoff returns how long to wait after the given number of failures, from 1.
// The ceiling doubles with each, and the wait is drawn from its upper half so
// that callers who failed together do not return together.
func Backoff(failures int) time.Duration {
	ceiling := min(firstBackoff<<min(failures-1, 16), maxBackoff)
	return ceiling - rand.N(ceiling/2)
}
