package pace

import (
	"math/rand/v2"
	"time"
)

// The bounds of the wait after a refusal that names none.
const (
	firstRefusalWait = 500 * time.Millisecond
	maxRefusalWait   = time.Minute
)

// RefusalBackoff returns how long one job or request waits after the given number of
// refusals, from 1, when the server has named no wait. It doubles with each, and has jitter.
func RefusalBackoff(refusals int) time.Duration {
	least := min(refusalWait(refusals), maxRefusalWait/2)
	return least + rand.N(least)
}

func refusalWait(n int) time.Duration { return min(firstRefusalWait<<min(n-1, 16), maxRefusalWait) }

// Refusals tells a server that refuses one job from one that refuses them all, when
// it names no wait. It belongs to one key, and its owner supplies the locking.
//
// A refusal is evidence against the whole key if it is of another job than the last,
// its call began after the last was refused, and nothing has succeeded in between.
type Refusals struct {
	counted int64 // so far
	last    int64 // the job of the latest
	streak  int   // how many have been counted since a success
}

// Begin returns what Refused needs to know of a call that begins now.
func (r *Refusals) Begin() (began int64) { return r.counted }

// Refused records that a call was refused, and returns how long to hold the key, which
// may be zero. job is any number that tells the key's jobs apart.
//
// A key that is adapting runs into a few refusals in a row and halves its rate for each. So it
// is spared the first two holds, which at a high rate would cost more than all its other mistakes.
func (r *Refusals) Refused(job, began int64, adapting bool) (hold time.Duration) {
	if began != r.counted || r.streak > 0 && job == r.last {
		return 0
	}
	r.counted, r.last, r.streak = r.counted+1, job, r.streak+1
	if r.streak == 1 || adapting && r.streak <= 3 {
		return 0
	}
	return refusalWait(r.streak - 1)
}

// Served records that a call succeeded.
func (r *Refusals) Served() { r.streak = 0 }

// Any reports whether there has been a refusal since the last success.
func (r *Refusals) Any() bool { return r.streak > 0 }
