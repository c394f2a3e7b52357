package pool_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestRefusalsDoNotSpendAJobsAttempts(t *testing.T) {
	for _, maxAttempts := range []int{0, 2} {
		scenarioCase(t, strconv.Itoa(maxAttempts), func(t *testing.T) {
			s := newScenario(t, pool.Config[string]{Workers: 1, MaxAttempts: maxAttempts},
				scenarioOutage(50*time.Minute, pool.Throttled(errBroken, time.Minute)))
			s.submit("a")
			s.finishWithin(time.Hour)
			assert.NoError(t, s.resultOf("a"))
		})
	}
}

func TestRefusalsCountOnceAJobHasHadTwentyAndAnHourHasPassed(t *testing.T) {
	for wait, limit := range map[time.Duration]time.Duration{time.Minute: time.Hour, 10 * time.Minute: 190 * time.Minute} {
		scenarioCase(t, wait.String(), func(t *testing.T) {
			s := newScenario(t, pool.Config[string]{Workers: 1, MaxAttempts: 2}, scenarioOutage(24*time.Hour, pool.Throttled(errBroken, wait)))
			s.submit("a")
			s.finishWithin(limit + 4*wait)
			assert.ErrorIs(t, s.resultOf("a"), errBroken)
			assert.GreaterOrEqual(t, s.Now(), limit)
		})
	}
}

func TestMaxAttemptsOfOneNeverRepeatsARefusedJobOrAProbe(t *testing.T) {
	for name, err := range map[string]error{"refused": pool.Throttled(errBroken, time.Second), "no wait": pool.Throttled(errBroken, 0), "outage": errBroken} {
		scenarioCase(t, name, func(t *testing.T) {
			s := newScenario(t, pool.Config[string]{Workers: 1, MaxAttempts: 1, Breaker: pool.Breaker{Failures: 2}}, scenarioOutage(24*time.Hour, err))
			s.submit(scenarioJobs("a", 10)...)
			s.finishWithin(time.Hour)
			assert.Len(t, s.Times(), 10)
			assert.EqualValues(t, 10, s.Stats().Failed)
		})
	}
}

func TestNoJobFailsWhileAdaptRateFindsTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := scenarioMeter(t, perSecond(10), 10)
		s := newScenario(t, pool.Config[string]{Workers: 8, Limit: pool.LeakyBucket(perSecond(100)), AdaptRate: true}, func(context.Context, string, int) error {
			if !server.Allow() {
				return pool.Throttled(errBroken, 0)
			}
			return nil
		})
		s.submit(scenarioJobs("a", 1000)...)
		s.finishWithin(10 * time.Minute)
		assert.Equal(t, 1000, s.succeeded("a"))
	})
}

func TestAnOutageEndsOnlyTheJobsThatOpenedTheBreaker(t *testing.T) {
	for name, c := range map[string]struct {
		cfg      pool.Config[string]
		mostLost int
	}{
		"defaults": {pool.Config[string]{}, 5},
		"ordered":  {pool.Config[string]{MaxAttempts: 3, Keys: pool.Keys[string]{Of: firstLetter, Ordered: true}}, 2},
	} {
		scenarioCase(t, name, func(t *testing.T) {
			c.cfg.Workers, c.cfg.Breaker = 1, pool.Breaker{Failures: 5}
			s := newScenario(t, c.cfg, scenarioOutage(10*time.Minute, errBroken))
			s.submit(scenarioJobs("a", 100)...)
			s.finishWithin(11 * time.Minute)
			assert.GreaterOrEqual(t, s.succeeded("a"), 100-c.mostLost)
		})
	}
}

func TestADoThatCannotPayAQuotaInTimeIsWithdrawnWithoutAnAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quota := scenarioMeter(t, ticker.Per(1, time.Minute), 1)
		require.True(t, quota.Allow())
		s := newScenario(t, pool.Config[string]{
			Workers: 1, MaxAttempts: 3, Quotas: []pool.Quota[string]{{Limiter: quota}},
			OnAttempt: func(_ string, a pool.Attempt) { t.Errorf("made attempt %d", a.N) },
		}, nil)
		require.ErrorIs(t, s.Do(within(t, 5*time.Second), "a"), context.DeadlineExceeded)
		scenarioSleep(time.Minute)
		stats := s.Stats()
		assert.EqualValues(t, 1, stats.Withdrawn)
		assert.Zero(t, stats.Failed+stats.Retried)
		assert.True(t, quota.Allow(), "a permit was spent")
	})
}
