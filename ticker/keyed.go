package ticker

import (
	"context"
	"hash/maphash"
	"time"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
)

// A Keyed is a [Meter] for each key, such as a tenant or a client's address.
//
// A new key starts full, and is forgotten soon after it is full again. So memory
// follows the keys that are in use. A Keyed has no goroutine and needs no stopping.
type Keyed struct {
	limit  func(key string) (r Rate, burst int)
	seed   maphash.Seed
	shards [16]shard // so that callers with different keys seldom share a lock
}

// NewKeyed returns a Keyed in which limit gives each key's rate and burst.
//
// limit is asked on each use of a key, by the caller's goroutine and outside any
// lock. A new answer applies from then on, to those already waiting too, as
// [Meter.SetRate] and [Meter.SetBurst] would. While the answer is one that
// [NewMeter] would refuse, the key is granted nothing, and WaitN returns an
// [ErrInvalid] that names it. The burst of an unlimited key is ignored.
func NewKeyed(limit func(key string) (r Rate, burst int)) (*Keyed, error) {
	if limit == nil {
		return nil, invalid.Value("limit", "nil", "a function that returns a key's rate and burst")
	}
	k, clock := &Keyed{limit: limit, seed: maphash.MakeSeed()}, pace.NewClock()
	for i := range k.shards {
		k.shards[i].clock = clock
	}
	return k, nil
}

// Allow is [Meter.Allow] for key.
func (k *Keyed) Allow(key string) bool {
	_, ok := k.TryN(key, 1)
	return ok
}

// TryN is [Meter.TryN] for key.
func (k *Keyed) TryN(key string, n int) (wait time.Duration, ok bool) {
	p := k.plan(key)
	if !p.Valid() {
		return pace.Never, false
	}
	return k.shard(key).try(key, p, n)
}

// Hold is [Meter.Hold] for key.
func (k *Keyed) Hold(key string, d time.Duration) {
	k.shard(key).update(key, k.plan(key), func(m *keyMeter, now time.Duration) { m.account.HoldFor(now, d) })
}

// For returns key's limiter, which is a [Charger]. It holds only the key, so it is
// cheap to make, and stays right however long it is kept.
func (k *Keyed) For(key string) Limiter { return keyLimiter{k, key} }

func (k *Keyed) plan(key string) pace.Plan {
	r, burst := k.limit(key)
	if r == Unlimited() {
		burst = 1
	}
	return pace.Plan{Rate: pace.Rate(r), Burst: burst}
}

func (k *Keyed) shard(key string) *shard {
	return &k.shards[maphash.String(k.seed, key)%uint64(len(k.shards))]
}

type keyLimiter struct {
	keyed *Keyed
	key   string
}

func (l keyLimiter) WaitN(ctx context.Context, n int) error {
	return l.keyed.shard(l.key).wait(ctx, l.key, l.keyed.plan(l.key), n, nil)
}

func (l keyLimiter) Charge(ctx context.Context, n int) (settle func(used int), err error) {
	var (
		s       = l.keyed.shard(l.key)
		charged *keyMeter
		receipt pace.Receipt
	)
	err = s.wait(ctx, l.key, l.keyed.plan(l.key), n, func(m *keyMeter) { charged, receipt = m, m.account.Open() })
	if err != nil {
		return nil, err
	}
	return settleOnce(n, func(extra int64) {
		s.update(l.key, l.keyed.plan(l.key), func(m *keyMeter, now time.Duration) {
			if m != charged { // the key has refilled and been forgotten, so nothing is left to refund
				receipt = pace.Receipt{}
			}
			m.account.Settle(now, receipt, extra)
		})
	}), nil
}
