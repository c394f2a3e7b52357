package pool

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/ticker"
)

const (
	defaultCapacity = 1024
	maxWorkers      = 1_000_000
)

// Config describes a pool of jobs of type T. Only Workers is required.
//
// Its functions may be called from several goroutines at once, and never under
// the pool's lock. A panic in one becomes a [PanicError] for the job concerned.
type Config[T any] struct {
	// Workers is the most handlers that run at once, from 1 to 1,000,000.
	// Goroutines start on demand.
	Workers int

	// Capacity is the most jobs that may wait, delayed ones included, up to
	// 100,000,000. Memory is taken as they arrive. The default is 1024.
	Capacity int

	// Limit is the rate at which attempts start: [LeakyBucket] or [TokenBucket].
	// The default is no rate limit.
	Limit Limit

	// Timeout ends an attempt's context, counted from its start. The default is none.
	Timeout time.Duration

	// OnDone receives the final result of each job, except those given to Do. It
	// runs on the job's worker, so it should not wait for the pool: use TrySubmit
	// from it, not Submit. By default failures are logged to slog.Default().
	OnDone func(job T, err error)

	// MaxAttempts is how often a job is tried, the first time included. A retry
	// waits without a worker and then pays every limit again. A panic, or an error
	// marked [Permanent], is not retried. The default is 1.
	MaxAttempts int

	// Backoff returns the wait before a retry, given the attempt that failed,
	// from 1. It needs MaxAttempts above 1. The default waits 50 to 100 ms at
	// first, and doubles that each time up to 15 to 30 s.
	Backoff func(job T, attempt int, err error) time.Duration

	// Priority ranks a job when it is submitted. Each permit goes to the highest
	// that may start, and equal ones go in order. By default all are equal.
	Priority func(job T) int

	// Keys gives each tenant or host limits of its own, within the pool's.
	Keys Keys[T]

	// Quotas are further limits. With a worker free, the job that is next pays them
	// in order, and then takes the pool's own permit. One job pays at a time.
	Quotas []Quota[T]
}

// Keys divides jobs among keys, such as tenants or hosts. Keys of equal priority
// take turns, so one that floods or is held delays no other. A key has no
// goroutine or timer, and is forgotten once it has no jobs and has refilled.
type Keys[T any] struct {
	// Of returns a job's key. The other fields need it.
	Of func(job T) string

	// Limit returns a key's rate. It is asked whenever a job arrives, so a changed
	// plan takes hold. The zero Limit refuses the job; for no limit, return
	// LeakyBucket(ticker.Unlimited()). By default keys have no rate of their own.
	Limit func(key string) Limit

	// Workers is the most handlers that one key runs at once. The default is all.
	Workers int

	// Capacity is the most jobs that one key has waiting. The default is the
	// pool's whole Capacity, which lets a flood crowd other keys out of the queue.
	Capacity int
}

// A Quota charges each attempt to a limiter, which may be shared with other pools.
// A limiter has no refund, so its limit holds at the time of payment. An error from
// it fails the attempt; [ticker.ErrTooLarge] and [ticker.ErrInvalid] end the job.
type Quota[T any] struct {
	Limiter ticker.Limiter

	// Cost returns the permits that an attempt takes. The default is 1.
	Cost func(job T) int
}

// checked returns c with its defaults filled in, or the first thing wrong with it.
func (c Config[T]) checked() (Config[T], error) {
	c.Capacity = cmp.Or(c.Capacity, defaultCapacity)
	c.MaxAttempts = cmp.Or(c.MaxAttempts, 1)
	c.Quotas = slices.Clone(c.Quotas)
	err := cmp.Or(
		invalid.Range("Workers", c.Workers, 1, maxWorkers),
		invalid.Range("Capacity", c.Capacity, 1, pace.MaxCapacity),
		invalid.Negative("Timeout", c.Timeout),
		invalid.Positive("MaxAttempts", c.MaxAttempts),
		c.Keys.check(c.Capacity),
	)
	if c.Limit != (Limit{}) {
		err = cmp.Or(err, c.Limit.check("Limit"))
	}
	if c.Backoff != nil && c.MaxAttempts == 1 {
		err = cmp.Or(err, invalid.Value("MaxAttempts", "1", "2 or more, since Backoff is set"))
	}
	for i, q := range c.Quotas {
		if q.Limiter == nil {
			err = cmp.Or(err, invalid.Value(fmt.Sprintf("Quotas[%d].Limiter", i), "nil", "a limiter"))
		}
	}
	return c, err
}

func (k Keys[T]) check(capacity int) error {
	needsOf := func(field string, set bool) error {
		if set && k.Of == nil {
			return invalid.Value("Keys.Of", "nil", "a function, since "+field+" is set")
		}
		return nil
	}
	return cmp.Or(
		needsOf("Keys.Limit", k.Limit != nil),
		needsOf("Keys.Workers", k.Workers != 0),
		needsOf("Keys.Capacity", k.Capacity != 0),
		invalid.Range("Keys.Workers", k.Workers, 0, maxWorkers),
		invalid.Range("Keys.Capacity (within Capacity)", k.Capacity, 0, int64(capacity)),
	)
}
