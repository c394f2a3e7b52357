package pool_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

func TestResetKeyEndsThatKeysHoldOrBreaker(t *testing.T) {
	for name, err := range map[string]error{"hold": pool.Throttled(errBroken, time.Hour), "breaker": errBroken} {
		scenarioCase(t, name, func(t *testing.T) {
			cfg := pool.Config[string]{Workers: 2, MaxAttempts: 3, Keys: pool.Keys[string]{Of: firstLetter}, Breaker: pool.Breaker{Failures: 1, Cooldown: time.Hour}}
			s := newScenario(t, cfg, scenarioOutage(time.Second, err))
			s.submit("a1", "b1")
			scenarioSleep(time.Minute)
			s.submit("a2", "b2")
			s.ResetKey("a")
			s.ResetKey("unknown")
			scenarioSleep(time.Second)
			assert.Equal(t, ms(60_000), s.startsOf("a2"))
			assert.NoError(t, s.resultOf("a1"), "the job that met the trouble goes too")
			assert.Zero(t, s.succeeded("b"))
		})
	}
}

func TestResetKeyForgetsALearnedRateAndKeepsAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := func(string) pool.Limit { return pool.LeakyBucket(perSecond(100)) }
		server := scenarioMeter(t, perSecond(10), 1)
		s := newScenario(t, pool.Config[string]{Workers: 2, AdaptRate: true, Keys: pool.Keys[string]{Of: firstLetter, Limit: limit}}, func(context.Context, string, int) error {
			if !server.Allow() {
				return pool.Throttled(errBroken, 0)
			}
			return nil
		})
		s.submit(scenarioJobs("a", 1000)...)
		scenarioSleep(30 * time.Second)
		s.PauseKey("a")
		require.Less(t, s.key("a").Rate.PerSecond(), 50.0)
		s.ResetKey("a")
		assert.Equal(t, perSecond(100), s.key("a").Rate)
		assert.True(t, s.key("a").Paused)
	})
}
