package pool_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

const (
	mixMostQuotas = 3
	mixDearest    = 3 // the most that a job costs

	mixOutageBackoff = 2 * time.Second // a pool asks an unavailable limiter again within this
)

var errMixQuota = errors.New("the quota failed")

// A mixLimiter is a Meter that can be slow, fail or be unavailable, and that keeps accounts.
type mixLimiter struct {
	m     *mix
	meter *ticker.Meter
	burst int
	quota int
	key   *mixKey // nil if it is shared

	rng                          mixDice
	priced, settles, slow, fails bool
	downUntil, refusedAt         time.Time

	waiters, unsettled int
	granted, spent     int // permits, by estimate
	used, settled      int // what Used has said, and what the limiter has been told
	atHandler          *ideal
}

func (m *mix) drawQuota() {
	d, q := m.rng, len(m.cfg.Quotas)
	var quota pool.Quota[*mixJob]
	if !d.oneIn(3) {
		if quota.Cost = func(j *mixJob) int { return m.cost(j, q) }; d.oneIn(2) {
			quota.Used = func(j *mixJob, _ error) int { return m.used(j, q) }
		}
	}
	newLimiter := func(key *mixKey) *mixLimiter {
		rate, burst := 10<<d.IntN(5), 2+d.IntN(8)
		meter, err := ticker.NewMeter(ticker.Per(rate, time.Second+d.upTo(time.Millisecond)), burst)
		require.NoError(m.t, err)
		l := &mixLimiter{m: m, meter: meter, burst: burst, quota: q, key: key, rng: d.fork(), atHandler: newIdeal(rate, burst)}
		l.priced, l.settles, l.slow, l.fails = quota.Cost != nil, quota.Used != nil, d.oneIn(3), d.oneIn(4)
		m.limiters = append(m.limiters, l)
		m.note("%v: %d/s, burst %d, Cost %v, Used %v", l, rate, burst, l.priced, l.settles)
		return l
	}
	if m.cfg.Keys.Of == nil || d.oneIn(2) {
		quota.Limiter = newLimiter(nil)
	} else {
		own := map[string]ticker.Limiter{}
		for _, key := range m.keys {
			if !d.oneIn(4) {
				own[key.name] = newLimiter(key)
			}
		}
		quota.For = func(key string) ticker.Limiter { return own[key] }
	}
	m.cfg.Quotas = append(m.cfg.Quotas, quota)
}

func (m *mix) cost(j *mixJob, quota int) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if quota == 0 {
		m.mayDawdle("Cost", j)
		m.mayCrash("Cost", j)
	}
	return j.costs[quota]
}

func (m *mix) used(j *mixJob, quota int) (n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	charged := j.costs[quota]
	defer func() {
		for _, l := range m.limiters {
			if l.quota == quota && l.covers(j.key) {
				l.used += charged
			}
		}
	}()
	m.mayCrash("Used", j)
	if j.used[quota] >= 0 {
		charged = j.used[quota]
	}
	return j.used[quota]
}

func (l *mixLimiter) String() string {
	if l.key == nil {
		return fmt.Sprint("quota ", l.quota)
	}
	return fmt.Sprint("quota ", l.quota, l.key.name)
}

func (l *mixLimiter) covers(key *mixKey) bool { return l.key == nil || l.key == key }

// cost returns what an attempt at jobs takes from l.
func (l *mixLimiter) cost(jobs []*mixJob) (sum int) {
	if !l.covers(jobs[0].key) {
		return 0
	}
	if !l.priced {
		return 1
	}
	for _, j := range jobs {
		sum += j.costs[l.quota]
	}
	return sum
}

// busy reports whether the pool is waiting for l.
func (l *mixLimiter) busy() bool { return l.waiters > 0 || time.Since(l.refusedAt) < mixOutageBackoff }

func (l *mixLimiter) WaitN(ctx context.Context, n int) error {
	l.m.locked(func() { l.m.expect(!l.settles, "%v has Used, and was not charged", l) })
	return l.pay(ctx, n, func() error { return l.meter.WaitN(ctx, n) })
}

func (l *mixLimiter) Charge(ctx context.Context, n int) (func(int), error) {
	m := l.m
	var settle func(int)
	var err error
	if n == 0 { // for a job that was estimated at nothing, and has run
		settle = l.meter.Adjust
	} else if err = l.pay(ctx, n, func() error { settle, err = l.meter.Charge(ctx, n); return err }); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.expect(l.settles, "%v has no Used, and was charged", l)
	l.unsettled++
	done := false
	return func(used int) {
		m.locked(func() {
			m.note("%v settles %d as %d", l, n, used)
			m.expect(!done && used >= 0, "a charge was settled twice, or with less than nothing")
			done, l.unsettled, l.settled = true, l.unsettled-1, l.settled+used
		})
		settle(used)
	}, nil
}

func (l *mixLimiter) pay(ctx context.Context, n int, take func() error) (err error) {
	m := l.m
	m.mu.Lock()
	defer m.mu.Unlock()
	m.note("%v is asked for %d", l, n)
	m.expect(l.waiters == 0 && n > 0, "%v has two payments under way, or one of nothing", l)
	var delay time.Duration
	if l.refusedAt = (time.Time{}); l.slow {
		delay = l.rng.upTo(20 * time.Millisecond)
	}
	if l.fails && l.rng.oneIn(30) {
		l.downUntil = time.Now().Add(l.rng.upTo(time.Second))
	}
	switch {
	case time.Now().Before(l.downUntil):
		l.refusedAt, take = time.Now(), func() error { return fmt.Errorf("down: %w", ticker.ErrUnavailable) }
	case l.fails && l.rng.oneIn(8):
		take = func() error { return errMixQuota }
	case l.fails && m.crashes && l.rng.oneIn(20):
		mixCrash(l.rng)
	}
	l.waiters++
	m.mu.Unlock()
	time.Sleep(delay)
	if err = ctx.Err(); err == nil {
		err = take()
	}
	m.mu.Lock()
	if l.waiters--; err == nil {
		l.granted += n
	}
	m.note("%v answers %v", l, err)
	return err
}

// spendQuotas checks that an attempt has been paid for, and that payments have not piled up.
func (m *mix) spendQuotas(jobs []*mixJob) {
	for _, l := range m.limiters {
		cost := l.cost(jobs)
		l.spent += cost
		m.expect(l.spent <= l.granted, "%v has not been paid for %v", l, jobs)
		if l.settles && cost > 0 {
			for _, j := range jobs {
				if used := j.used[l.quota]; used >= 0 {
					cost -= max(j.costs[l.quota]-used, 0)
				}
			}
		}
		ahead := 1 // what can have been paid for a job that has yet to start
		if l.priced {
			ahead = mixDearest * m.batch.MaxSize
		}
		lines := len(m.cfg.Quotas) // in which such jobs wait: by the quotas that they need, and probes apart
		if m.cfg.Breaker.Failures > 0 {
			lines *= 2
		}
		l.atHandler.refill()
		l.atHandler.level -= float64(cost)
		m.expect(l.atHandler.level >= -float64(ahead*lines)-l.atHandler.rate*0.005, "%v does not hold at the handler", l)
	}
}

func (m *mix) auditQuotas() {
	for _, l := range m.limiters {
		m.expect(l.waiters == 0 && l.unsettled == 0, "%v has %d charges that were never settled", l, l.unsettled)
		m.expect(l.settled == l.used, "%v was told of %d permits, and %d were used", l, l.settled, l.used)
	}
}
