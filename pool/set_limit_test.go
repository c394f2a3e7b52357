package pool_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestSetLimitTakesAnyLimitAndGrantsNoFreshBurst(t *testing.T) {
	limits := map[string]pool.Limit{"none": {}, "leaky": pool.LeakyBucket(perSecond(10)), "token": pool.TokenBucket(perSecond(10), 20)}
	for from, first := range limits {
		for to, second := range limits {
			scenarioCase(t, from+" to "+to, func(t *testing.T) {
				s := newScenario(t, pool.Config[string]{Workers: 1, Limit: first}, sleepFor(10*time.Millisecond))
				s.submit(scenarioJobs("a", 1000)...)
				scenarioSleep(2005 * time.Millisecond)
				before := len(s.Times())
				require.NoError(t, s.SetLimit(second))
				scenarioSleep(2 * time.Second)
				want, rate := 20, perSecond(10)
				if to == "none" {
					want, rate = 200, ticker.Unlimited()
				}
				assert.InDelta(t, want, len(s.Times())-before, 1)
				assert.Equal(t, rate, s.Stats().Rate)
			})
		}
	}
}

func TestSwitchingBucketsBackAndForthKeepsToTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 4, Limit: pool.LeakyBucket(perSecond(10))}, nil)
		s.submit(scenarioJobs("a", 200)...)
		for i := range 300 {
			require.NoError(t, s.SetLimit(kinds[i%2].limit(perSecond(10))))
			scenarioSleep(30 * time.Millisecond)
		}
		assert.NoError(t, ratetest.Check(s.Times(), 10, 1))
		assert.GreaterOrEqual(t, len(s.Times()), 60, "a change must not starve the pool")
	})
}
