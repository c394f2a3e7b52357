package poolprom_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/poolprom"
	"github.com/drip/drip/pool"
)

func registryOf(t *testing.T, collectors ...prometheus.Collector) *prometheus.Registry {
	registry := prometheus.NewPedanticRegistry()
	for _, c := range collectors {
		require.NoError(t, registry.Register(c))
	}
	return registry
}

func watching(p *pool.Pool[time.Duration], name string) *poolprom.Metrics[time.Duration] {
	m := poolprom.NewMetrics[time.Duration](name)
	m.Watch(p)
	return m
}

func TestMetricsHaveTheCollectorsFiguresAndTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, pool.Config[time.Duration]{
			Workers: 1, MaxAttempts: 1, Capacity: 3, Shed: true, MaxAge: time.Second, Breaker: pool.Breaker{Failures: 1},
			Coalesce: pool.Coalesce[time.Duration]{ID: time.Duration.String},
		}, -1)
		synctest.Wait()
		for _, job := range []time.Duration{1, 2, 3, 4, 5, 5, 5, 5, 5} {
			require.NoError(t, p.Submit(t.Context(), job))
		}
		require.NoError(t, p.WaitIdle(t.Context()))

		registry := registryOf(t, watching(p, "mail"))
		assert.Subset(t, samples(t, registry), samples(t, registryOf(t, poolprom.NewCollector(p, "mail"))))
		assert.Subset(t, samples(t, registry), []string{
			`drip_pool_breakers_open{pool="mail"} 1`,
			`drip_pool_jobs_accepted_total{pool="mail"} 10`,
			`drip_pool_jobs_ended_total{pool="mail",result="failed"} 6`,
			`drip_pool_jobs_expired_total{pool="mail"} 3`,
			`drip_pool_jobs_merged_total{pool="mail"} 4`,
			`drip_pool_jobs_shed_total{pool="mail"} 2`,
		})
		problems, err := testutil.GatherAndLint(registry)
		require.NoError(t, err)
		assert.Empty(t, problems)
	})
}

func TestAcceptedDoesNotGoDownWhenARetryMerges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fail := make(chan struct{})
		p := newPool(t, pool.Config[time.Duration]{
			Workers: 1, MaxAttempts: 2, Coalesce: pool.Coalesce[time.Duration]{ID: time.Duration.String},
			OnAttempt: func(time.Duration, pool.Attempt) { <-fail },
		}, -1)
		synctest.Wait()
		require.NoError(t, p.Submit(t.Context(), -1))
		registry := registryOf(t, poolprom.NewCollector(p, "mail"))
		assert.Contains(t, samples(t, registry), `drip_pool_jobs_accepted_total{pool="mail"} 2`)

		close(fail)
		synctest.Wait()
		require.Equal(t, int64(1), p.Stats().Accepted)
		assert.Contains(t, samples(t, registry), `drip_pool_jobs_accepted_total{pool="mail"} 2`)
	})
}

func TestHistogramsNeedNoPoolToWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := poolprom.NewMetrics[error]("mail")
		registry := registryOf(t, m)
		assert.Contains(t, samples(t, registry), `drip_pool_attempt_duration_seconds_count{pool="mail",result="throttled"} 0`)

		jobs := []error{nil, nil, nil, errors.New("down"), pool.Requeue(pool.Throttled(nil, time.Minute), 0), pool.Permanent(errors.New("bad"))}
		results, err := pool.Map(t.Context(), slices.Values(jobs), func(_ context.Context, result error) (int, error) {
			time.Sleep(2 * time.Second)
			return 0, result
		}, pool.Config[error]{Workers: 3, MaxAge: 30 * time.Second, OnAttempt: m.OnAttempt})
		require.NoError(t, err)
		assert.Len(t, slices.Collect(results), len(jobs))

		assert.Subset(t, samples(t, registry), []string{
			`drip_pool_attempt_duration_seconds_bucket{pool="mail",result="ok",le="1"} 0`,
			`drip_pool_attempt_duration_seconds_bucket{pool="mail",result="ok",le="2.5"} 3`,
			`drip_pool_attempt_duration_seconds_sum{pool="mail",result="ok"} 6`,
			`drip_pool_attempt_duration_seconds_count{pool="mail",result="error"} 2`,
			`drip_pool_attempt_duration_seconds_count{pool="mail",result="throttled"} 1`,
			`drip_pool_attempt_wait_seconds_bucket{pool="mail",le="0.001"} 3`,
			`drip_pool_attempt_wait_seconds_count{pool="mail"} 6`,
			`drip_pool_attempt_wait_seconds_sum{pool="mail"} 6`,
		})
	})
}

func TestKeysAddNoSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := poolprom.NewMetrics[time.Duration]("mail")
		p := newPool(t, pool.Config[time.Duration]{
			Workers: 1, Breaker: pool.Breaker{Failures: 1}, Keys: pool.Keys[time.Duration]{Of: time.Duration.String}, OnAttempt: m.OnAttempt,
		})
		m.Watch(p)
		registry := registryOf(t, m)
		before := samples(t, registry)
		for key := range time.Duration(200) {
			require.NoError(t, p.Submit(t.Context(), -1-key))
		}
		synctest.Wait()
		assert.Contains(t, samples(t, registry), `drip_pool_breakers_open{pool="mail"} 200`)
		assert.Len(t, samples(t, registry), len(before))
	})
}

func TestMetricsAndCollectorsShareARegistryUnderDifferentNames(t *testing.T) {
	p := newPool(t, pool.Config[time.Duration]{Workers: 1})
	registry := registryOf(t, watching(p, "a"), watching(p, "b"), poolprom.NewCollector(p, "c"))
	assert.Error(t, registry.Register(watching(p, "a")))
	assert.Error(t, registry.Register(watching(p, "c")))
	assert.ErrorContains(t, registry.Register(watching(p, "\xff")), "UTF-8")
	assert.Subset(t, samples(t, registry), []string{`drip_pool_paused{pool="a"} 0`, `drip_pool_paused{pool="b"} 0`, `drip_pool_paused{pool="c"} 0`})
}
