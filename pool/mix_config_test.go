package pool_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

// newMix draws a valid configuration.
func newMix(t *testing.T, seed uint64) *mix {
	d := newMixDice(seed)
	m := &mix{t: t, rng: d, began: time.Now(), keys: []*mixKey{{}}, batch: pool.BatchConfig[*mixJob]{MaxSize: 1}}
	m.leaky, m.crashes, m.dawdles, m.failing = d.oneIn(2), d.oneIn(3), d.oneIn(3), 5<<d.IntN(5)
	m.workers = 1 + d.IntN(6)
	m.mostWorkers = m.workers
	c, sparse := &m.cfg, d.oneIn(4) // a pool with few options takes shortcuts
	has := func(percent int) bool { return d.IntN(100) < percent && (!sparse || d.oneIn(4)) }
	c.Workers, c.Capacity, c.OnDone = m.workers, 1+d.IntN(4<<d.IntN(4)), m.onDone
	if d.IntN(3) > 0 {
		c.Limit, m.bucket = m.drawLimit(m.leaky)
	}
	if has(66) {
		c.MaxAttempts, c.Backoff = 2+d.IntN(3), m.backoff
	}
	if has(50) {
		c.Priority = func(j *mixJob) int { return j.priority }
	}
	if has(33) {
		c.Timeout = 30*time.Millisecond + d.upTo(70*time.Millisecond)
	}
	if has(33) {
		c.MaxAge = 200*time.Millisecond + d.upTo(time.Second)
	}
	if has(33) {
		c.Breaker = pool.Breaker{Failures: 1 + d.IntN(3), Cooldown: d.upTo(400 * time.Millisecond)}
	}
	if has(50) {
		c.OnAttempt = m.onAttempt
	}
	if has(66) {
		m.drawKeys()
	}
	if !c.Keys.Ordered && has(50) {
		if c.Coalesce.ID = func(j *mixJob) string { return j.name }; d.IntN(3) > 0 {
			c.Coalesce.Merge = m.merge
		}
	}
	for len(c.Quotas) < mixMostQuotas && has(55) {
		m.drawQuota()
	}
	c.Shed = has(25)
	c.AdaptRate = (m.bucket != nil || c.Keys.Limit != nil) && has(25)
	c.AdaptWorkers = !c.Keys.Ordered && c.Keys.Workers != 1 && has(25)
	m.note("%+v", *c)
	return m
}

func (m *mix) drawLimit(leaky bool) (pool.Limit, *ideal) {
	rate, burst := 3+m.rng.IntN(maxRate-2), 1+m.rng.IntN(5)
	if leaky {
		return pool.LeakyBucket(perSecond(rate)), newIdeal(rate, 1)
	}
	return pool.TokenBucket(perSecond(rate), burst), newIdeal(rate, burst)
}

func (m *mix) drawKeys() {
	d, k := m.rng, &m.cfg.Keys
	k.Of = func(j *mixJob) string { return j.key.name }
	if k.Ordered = d.oneIn(3); !k.Ordered {
		k.Workers = d.IntN(4)
	}
	if d.oneIn(2) {
		k.Capacity = 1 + d.IntN(m.cfg.Capacity)
	}
	if d.oneIn(2) {
		k.Limit = func(key string) (plan pool.Limit) {
			m.locked(func() { plan = m.key(key).plan })
			return plan
		}
	}
	m.keys = nil
	for i := range 1 + d.IntN(5) {
		key := &mixKey{name: fmt.Sprintf("%c", 'a'+i)}
		if k.Limit != nil {
			key.plan, key.most = m.drawLimit(d.oneIn(2))
			key.least = newIdeal(int(key.most.rate), key.plan.Burst())
		}
		m.keys = append(m.keys, key)
	}
}

// open makes the pool, with batches or with typed results.
func (m *mix) open() {
	d, b := m.rng, &m.batch
	var err error
	if d.oneIn(2) {
		m.fn, err = pool.NewFunc(m.handleOne, m.cfg)
		require.NoError(m.t, err)
		m.p = m.fn.Pool
		return
	}
	if b.MaxSize = 1 + d.IntN(5); d.oneIn(2) {
		b.MaxWait = d.upTo(200 * time.Millisecond)
	}
	if d.oneIn(2) {
		b.MaxBytes, b.BytesOf = 5+d.IntN(15), func(j *mixJob) int { return j.bytes }
	}
	m.note("%+v", *b)
	m.p, err = pool.NewBatched(m.handle, *b, m.cfg)
	require.NoError(m.t, err)
}

func (m *mix) handleOne(ctx context.Context, j *mixJob) (int, error) {
	return j.id, m.handle(ctx, []*mixJob{j})
}
