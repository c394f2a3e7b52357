package pool_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestBusyKeysShareWhateverIsShortByWeight(t *testing.T) {
	for name, short := range map[string]func(t *testing.T, cfg *pool.Config[string]){
		"leaky bucket": func(_ *testing.T, cfg *pool.Config[string]) { cfg.Limit = pool.LeakyBucket(perSecond(100)) },
		"token bucket": func(_ *testing.T, cfg *pool.Config[string]) { cfg.Limit = pool.TokenBucket(perSecond(100), 5) },
		"workers":      func(_ *testing.T, cfg *pool.Config[string]) { cfg.Workers = 5 },
		"quota": func(t *testing.T, cfg *pool.Config[string]) {
			cfg.Quotas = []pool.Quota[string]{{Limiter: scenarioMeter(t, perSecond(100), 1)}}
		},
		"cap": func(t *testing.T, cfg *pool.Config[string]) { cfg.Caps = []pool.Cap[string]{{Slots: capsSlots(t, 5)}} },
	} {
		scenarioCase(t, name, func(t *testing.T) {
			weights := map[string]int{"a": 4, "b": 1, "idle": 100}
			cfg := pool.Config[string]{Workers: 50, Capacity: 4000, Keys: pool.Keys[string]{Of: firstLetter, Weight: func(key string) int { return weights[key] }}}
			short(t, &cfg)
			s := newScenario(t, cfg, sleepFor(50*time.Millisecond))
			s.submitTogether(append(scenarioJobs("a", 1700), scenarioJobs("b", 1000)...)...)
			scenarioSleep(20 * time.Second)
			assert.InEpsilon(t, 4, float64(s.succeeded("a"))/float64(s.succeeded("b")), 0.02)
			s.finishWithin(7200 * time.Millisecond) // a runs out, and its part goes to b
		})
	}
}

func TestKeysShareAQuotaByWeightedCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		four := func(s string) int { return 1 + 3*strings.Count(s, "a") }
		s := newScenario(t, pool.Config[string]{
			Workers: 8, Keys: pool.Keys[string]{Of: firstLetter, Weight: four},
			Quotas: []pool.Quota[string]{{Limiter: scenarioMeter(t, perSecond(100), 4), Cost: four}},
		}, nil)
		s.submitTogether(append(scenarioJobs("a", 500), scenarioJobs("b", 500)...)...)
		scenarioSleep(20 * time.Second)
		assert.InEpsilon(t, 400, s.succeeded("a"), 0.02)
		assert.InEpsilon(t, 400, s.succeeded("b"), 0.02)
	})
}

func TestAWeightBelowOneCountsAsOneAndPriorityComesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		weights := map[string]int{"a": 1, "b": 0, "c": -5, "z": 1000}
		s := newScenario(t, pool.Config[string]{
			Workers: 1, Priority: func(job string) int { return -strings.Count(job, "z") },
			Keys: pool.Keys[string]{Of: firstLetter, Weight: func(key string) int { return weights[key] }},
		}, sleepFor(time.Second))
		s.submitTogether(slices.Concat(scenarioJobs("z", 50), scenarioJobs("a", 50), scenarioJobs("b", 50), scenarioJobs("c", 50))...)
		scenarioSleep(time.Minute)
		for _, key := range []string{"a", "b", "c"} {
			assert.InDelta(t, 20, s.succeeded(key), 1, key)
		}
		assert.Zero(t, s.succeeded("z"))
	})
}

func TestAKeyEarnsNothingWhileIdleAndRefreshKeyChangesItsWeight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var raise atomic.Int64
		s := newScenario(t, pool.Config[string]{Workers: 1, Keys: pool.Keys[string]{
			Of: firstLetter, Weight: func(key string) int { return 1 + int(raise.Load())*strings.Count(key, "b") },
		}}, sleepFor(time.Second))
		s.submit(scenarioJobs("a", 500)...)
		scenarioSleep(100 * time.Second)
		s.submit(scenarioJobs("b", 500)...)
		scenarioSleep(100 * time.Second)
		assert.InDelta(t, 50, s.succeeded("b"), 2)
		raise.Store(3)
		require.NoError(t, s.RefreshKey("b"))
		scenarioSleep(100 * time.Second)
		assert.InDelta(t, 50+80, s.succeeded("b"), 4)
	})
}

func TestAKeysOwnQuotaCostsItNoTurnAtASharedOneAndHoldsUpNoOtherKey(t *testing.T) {
	for name, c := range map[string]struct {
		own  ticker.Rate // of key a
		a, b int
	}{
		"it is not short": {ticker.Unlimited(), 1600, 400},
		"it is short":     {perSecond(200), 400, 1600},
	} {
		scenarioCase(t, name, func(t *testing.T) {
			own := map[string]ticker.Limiter{"a": scenarioMeter(t, c.own, 1)}
			s := newScenario(t, pool.Config[string]{
				Workers: 8, Capacity: 4000,
				Keys: pool.Keys[string]{Of: firstLetter, Weight: func(key string) int { return 1 + 3*strings.Count(key, "a") }},
				Quotas: []pool.Quota[string]{
					{For: func(key string) ticker.Limiter { return own[key] }},
					{Limiter: scenarioMeter(t, perSecond(1000), 1)},
				},
			}, nil)
			s.submitTogether(append(scenarioJobs("a", 2000), scenarioJobs("b", 2000)...)...)
			scenarioSleep(2 * time.Second)
			assert.InEpsilon(t, 2000, s.succeeded("a")+s.succeeded("b"), 0.02)
			assert.InDelta(t, c.a, s.succeeded("a"), 40+float64(c.b)/20)
		})
	}
}
