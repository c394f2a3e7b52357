package pool_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drip/drip/pool"
)

var sharedServerKeys = pool.Keys[string]{Of: firstLetter, SharedServer: true}

func TestWithASharedServerAHoldCoversEveryKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 4, Keys: sharedServerKeys}, scenarioOutage(time.Second, pool.Throttled(errBroken, time.Minute)))
		s.submit("a")
		synctest.Wait()
		s.submit("b")
		assert.ErrorIs(t, s.Do(within(t, time.Second), "c"), context.DeadlineExceeded)
		assert.Zero(t, s.Now())
		s.finishWithin(2 * time.Minute)
		assert.Equal(t, ms(60_000), s.startsOf("b"))
	})
}

func TestWithASharedServerOneBreakerCoversEveryKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 1, MaxAttempts: 3, Keys: sharedServerKeys, Breaker: pool.Breaker{Failures: 3}}, scenarioOutage(58*time.Second, errBroken))
		s.submit(strings.Split("abcdefghijklmnopqrst", "")...)
		scenarioSleep(57 * time.Second)
		assert.Len(t, s.Times(), 3+11, "three failures, and a probe each Cooldown")
		s.finishWithin(4 * time.Second)
		assert.Equal(t, 20, s.succeeded(""))
	})
}

func TestWithASharedServerAdaptRateFindsOneRateForAllKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := scenarioMeter(t, perSecond(10), 10)
		cfg := pool.Config[string]{Workers: 8, Limit: pool.LeakyBucket(perSecond(100)), AdaptRate: true, Keys: sharedServerKeys}
		cfg.Keys.Of = func(job string) string { return job } // no key lives to learn a rate of its own
		s := newScenario(t, cfg, func(context.Context, string, int) error {
			if !server.Allow() {
				return pool.Throttled(errBroken, 0)
			}
			return nil
		})
		s.submit(scenarioJobs("a", 1000)...)
		s.finishWithin(4 * time.Minute)
		assert.Equal(t, 1000, s.succeeded("a"))
		assert.Less(t, len(s.Times()), 1200)
	})
}
