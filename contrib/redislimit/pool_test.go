package redislimit_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
)

func TestOnePoolGetsTheRateFromADistantRedis(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const rate, jobs = 5000, 15_000
		log := ratetest.NewLog()
		p, err := pool.New(func(context.Context, int) error {
			log.Add()
			return nil
		}, pool.Config[int]{Workers: 8, Quotas: []pool.Quota[int]{{Limiter: w.limiter(2*ms, perSecond(rate), 1)}}})
		require.NoError(t, err)
		for job := range jobs {
			require.NoError(t, p.Submit(t.Context(), job))
		}
		_, err = p.Shutdown(t.Context())
		require.NoError(t, err)
		assert.Len(t, log.Times(), jobs)
		assert.Greater(t, jobs/log.Now().Seconds(), 0.99*rate)
		assert.NoError(t, ratetest.Check(log.Times(), rate, 1))
	})
}

func TestPoolsThatSettleUseEachTenantsQuotaInFull(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const rate, burst, estimate, cost, span = 1000, 5000, 1000, 100, 20 * time.Second
		used := map[string]*ledger{"a": {}, "b": {}}
		var pools []*pool.Pool[string]
		for range 2 {
			p, err := pool.New(func(_ context.Context, tenant string) error {
				used[tenant].add(cost)
				time.Sleep(100 * ms)
				return nil
			}, pool.Config[string]{
				Workers: 16, Capacity: 1000,
				Keys: pool.Keys[string]{Of: func(tenant string) string { return tenant }},
				Quotas: []pool.Quota[string]{{
					For:  newKeyed(t, w.client(2*ms), always(perSecond(rate), burst)).For,
					Cost: func(string) int { return estimate },
					Used: func(string, error) int { return cost },
				}},
			})
			require.NoError(t, err)
			for range 300 {
				require.NoError(t, p.Submit(t.Context(), "a"))
				require.NoError(t, p.Submit(t.Context(), "b"))
			}
			pools = append(pools, p)
		}
		halfway := time.Now().Add(span / 2)
		time.Sleep(span)
		for _, p := range pools {
			_, err := p.Stop(t.Context())
			require.NoError(t, err)
			assert.Zero(t, p.Stats().Failed)
		}
		for tenant, ledger := range used {
			total, peak := ledger.audit(rate, halfway)
			assert.Greater(t, total, 0.95*rate*span.Seconds()/2, tenant)
			assert.LessOrEqual(t, peak, float64(burst), tenant)
		}
	})
}

func TestAPoolLosesNoJobWhenRedisIsKilledAndRestarted(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 2*ms)
	shared := n.process(perSecond(1000), 10)
	runs := make([]atomic.Int32, 1000)
	p, err := pool.New(func(_ context.Context, job int) error {
		if runs[job].Add(1); job == 200 {
			n.server.Kill()
		}
		return nil
	}, pool.Config[int]{Workers: 8, Capacity: len(runs), MaxAttempts: 1, Quotas: []pool.Quota[int]{{Limiter: shared.Limiter}}})
	require.NoError(t, err)
	for job := range runs {
		require.NoError(t, p.Submit(t.Context(), job))
	}
	eventually(t, "the outage", func() bool {
		_, _, err := shared.TryN(t.Context(), 1)
		return err != nil && runs[200].Load() == 1 && p.Stats().Running == 0
	})
	time.Sleep(300 * ms) // for the pool to ask again, more than once
	assert.Less(t, int(p.Stats().Succeeded), len(runs))
	require.NoError(t, n.server.Restart())

	left, err := p.Shutdown(t.Context())
	require.NoError(t, err)
	assert.Empty(t, left)
	for job := range runs {
		require.EqualValues(t, 1, runs[job].Load(), "job %d", job)
	}
}
