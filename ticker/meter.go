package ticker

import (
	"cmp"
	"context"
	"time"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
)

// A Meter is a bucket as arithmetic on the clock: it has no goroutine and needs
// no stopping. With a burst of 1 it spaces permits evenly, as a leaky bucket
// does; with more it is a token bucket.
type Meter struct {
	clock  pace.Clock
	gate   *pace.Gate
	bucket *pace.SharedBucket // guarded by gate, except for Try
}

// NewMeter returns a full meter. The burst is from 1 to 2⁴⁰.
func NewMeter(r Rate, burst int) (*Meter, error) {
	if err := cmp.Or(pace.Rate(r).Check("rate"), checkBurst(burst)); err != nil {
		return nil, err
	}
	m := &Meter{clock: pace.NewClock(), bucket: pace.NewSharedBucket(pace.Rate(r), int64(burst))}
	m.gate = pace.NewGate(m.clock, m.bucket)
	return m, nil
}

func checkBurst(burst int) error { return invalid.Range("burst", burst, 1, pace.MaxBurst) }

// Allow takes a permit if one is due and nobody is waiting, and reports whether it did.
func (m *Meter) Allow() bool {
	ok, known := m.bucket.Try(m.clock)
	if !known {
		_, ok = m.gate.TryN(1)
		m.gate.IfIdle(m.bucket.Lend)
	}
	return ok
}

// TryN takes n permits, or takes nothing and says how long until it could. If n
// is negative or more than the burst, that is the largest Duration.
func (m *Meter) TryN(n int) (wait time.Duration, ok bool) { return m.gate.TryN(n) }

// Wait is WaitN(ctx, 1).
func (m *Meter) Wait(ctx context.Context) error { return m.gate.WaitN(ctx, 1) }

// WaitN takes n permits, first come, first served. If it returns an error it has
// taken none. More than the burst is [ErrTooLarge]. A wait that cannot end by
// ctx's deadline fails at once, with an error that matches context.DeadlineExceeded.
func (m *Meter) WaitN(ctx context.Context, n int) error { return m.gate.WaitN(ctx, n) }

// Adjust charges n more permits, or gives -n back, once the true cost of a call
// is known. It never waits: a charge may leave a debt, which later callers wait
// off. A refund fills the meter no further than its burst.
func (m *Meter) Adjust(n int) {
	m.update(func(b *pace.Bucket, now time.Duration) { b.Take(now, int64(n)) })
}

// SetRate changes the rate, for those already waiting too. Permits already earned stay.
func (m *Meter) SetRate(r Rate) error {
	if err := pace.Rate(r).Check("rate"); err != nil {
		return err
	}
	m.update(func(b *pace.Bucket, now time.Duration) { b.SetRate(now, pace.Rate(r)) })
	return nil
}

// SetBurst changes the burst. A larger one fills at the rate. Those waiting for
// more than a smaller one get [ErrTooLarge].
func (m *Meter) SetBurst(burst int) error {
	if err := checkBurst(burst); err != nil {
		return err
	}
	m.update(func(b *pace.Bucket, now time.Duration) { b.SetBurst(now, int64(burst)) })
	return nil
}

// update reads the clock again after the recall, so that it is no earlier than any permit taken under the lease.
func (m *Meter) update(change func(b *pace.Bucket, now time.Duration)) {
	m.gate.Update(func(time.Duration) {
		b := m.bucket.Recall()
		change(b, m.clock.Now())
	})
}
