package stress

import (
	"context"
	"math/rand/v2"
	"sync/atomic"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// A quota is the accounts of one of a round's quotas, over all its keys.
type quota struct {
	priced             bool
	granted, spent     atomic.Int64
	charges, settlings atomic.Int64
}

func costOf(id int) int { return id % 3 }

func (r *round) drawQuota() {
	q, rate := &quota{priced: r.random.IntN(2) == 0}, drawRate(r.random)
	meters, err := ticker.NewKeyed(func(string) (ticker.Rate, int) { return rate, 32 })
	if err != nil {
		panic(err)
	}
	limiterFor := func(key string) ticker.Limiter { return limiter{q, meters.For(key).(ticker.Charger)} }
	config := pool.Quota[int]{Limiter: limiterFor("")}
	if r.cfg.Keys.Of != nil && r.random.IntN(2) == 0 {
		config = pool.Quota[int]{For: limiterFor}
	}
	if q.priced {
		if config.Cost = costOf; r.random.IntN(2) == 0 {
			config.Used = func(id int, _ error) int { return id%4 - 1 }
		}
	}
	r.quotas, r.cfg.Quotas = append(r.quotas, q), append(r.cfg.Quotas, config)
}

func (q *quota) spend(ids []int) {
	if !q.priced {
		q.spent.Add(1)
		return
	}
	for _, id := range ids {
		q.spent.Add(int64(costOf(id)))
	}
}

// A limiter is a meter that sometimes fails, panics or is unavailable.
type limiter struct {
	*quota
	meter ticker.Charger
}

func (l limiter) WaitN(ctx context.Context, n int) error {
	return l.pay(n, func() error { return l.meter.WaitN(ctx, n) })
}

func (l limiter) Charge(ctx context.Context, n int) (func(int), error) {
	var settle func(int)
	err := l.pay(n, func() (err error) {
		settle, err = l.meter.Charge(ctx, n)
		return err
	})
	if err != nil {
		return nil, err
	}
	l.charges.Add(1)
	return func(used int) {
		l.settlings.Add(1)
		settle(used)
	}, nil
}

func (l limiter) pay(n int, take func() error) error {
	mayPanic()
	switch chance := rand.IntN(30_000); {
	case chance == 0:
		return ticker.ErrUnavailable
	case chance < 30:
		return errFlaky
	}
	err := take()
	if err == nil {
		l.granted.Add(int64(n))
	}
	return err
}
