package pool_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

func TestJobsEndAfterADayOfOutageByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := pool.Config[string]{Workers: 1, Breaker: pool.Breaker{Failures: 5, Cooldown: time.Minute}}
		s := newScenario(t, cfg, scenarioOutage(100*time.Hour, errBroken))
		jobs := scenarioJobs("a", 100)
		s.submit(jobs...)
		scenarioSleep(24*time.Hour - time.Minute)
		require.LessOrEqual(t, s.Stats().Failed, int64(5))
		s.finishWithin(5 * time.Minute)
		for _, job := range jobs[5:] {
			require.ErrorIs(t, s.resultOf(job), pool.ErrExpired, job)
			require.ErrorIs(t, s.resultOf(job), errBroken, job)
		}
	})
}

func TestGiveUpAfterEndsOnlyTheJobsThatHaveBeenDueThatLong(t *testing.T) {
	for name, err := range map[string]error{"outage": errBroken, "refusals": pool.Throttled(errBroken, 5*time.Second), "refusals with no wait": pool.Throttled(errBroken, 0)} {
		scenarioCase(t, name, func(t *testing.T) {
			cfg := pool.Config[string]{Workers: 1, MaxAttempts: 3, GiveUpAfter: 10 * time.Minute, Breaker: pool.Breaker{Failures: 1}}
			s := newScenario(t, cfg, scenarioOutage(13*time.Minute, err))
			s.submit("old1", "old2")
			require.NoError(t, s.SubmitAt(t.Context(), "young", time.Now().Add(8*time.Minute)))
			scenarioSleep(10*time.Minute - time.Second)
			require.Zero(t, s.Stats().Failed)
			s.finishWithin(10 * time.Minute)
			for _, job := range []string{"old1", "old2"} {
				assert.ErrorIs(t, s.resultOf(job), pool.ErrExpired)
				assert.ErrorIs(t, s.resultOf(job), errBroken)
			}
			assert.NoError(t, s.resultOf("young"))
		})
	}
}

func TestGivingUpTakesFiveRefusalsAtLeast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 1, GiveUpAfter: time.Minute}, scenarioOutage(100*time.Hour, pool.Throttled(errBroken, time.Hour)))
		s.submit("a")
		s.finishWithin(10 * time.Hour)
		assert.ErrorIs(t, s.resultOf("a"), pool.ErrExpired)
		assert.Len(t, s.startsOf("a"), 5)
	})
}

func TestOnlyASuccessOnItsOwnKeyKeepsAJobFromBeingGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := pool.Config[string]{Workers: 1, GiveUpAfter: 10 * time.Minute, Keys: pool.Keys[string]{Of: firstLetter}}
		s := newScenario(t, cfg, func(_ context.Context, job string, _ int) error {
			if strings.HasSuffix(job, "refused") {
				return pool.Throttled(errBroken, time.Second)
			}
			return nil
		})
		s.submit("a refused", "b refused")
		for _, job := range scenarioJobs("a", 4) {
			scenarioSleep(5 * time.Minute)
			s.submit(job)
		}
		assert.ErrorIs(t, s.resultOf("a refused"), errScenarioPending)
		assert.ErrorIs(t, s.resultOf("b refused"), pool.ErrExpired)
	})
}

func TestAnOrderedKeyGivesUpItsFirstJobAndTheRestOnlyIfTheNextFails(t *testing.T) {
	for name, c := range map[string]struct {
		failing string
		rest    error
	}{"a bad job": {"a0", nil}, "an outage": {"a", pool.ErrExpired}} {
		scenarioCase(t, name, func(t *testing.T) {
			s := newScenario(t, pool.Config[string]{
				Workers: 1, MaxAttempts: 3, GiveUpAfter: 10 * time.Minute,
				Breaker: pool.Breaker{Failures: 2}, Keys: pool.Keys[string]{Of: firstLetter, Ordered: true},
			}, func(_ context.Context, job string, _ int) error {
				if strings.HasPrefix(job, c.failing) {
					return errBroken
				}
				return nil
			})
			jobs := scenarioJobs("a", 5)
			s.submit(jobs...)
			s.finishWithin(11 * time.Minute)
			assert.ErrorIs(t, s.resultOf("a0"), pool.ErrExpired)
			assert.Len(t, s.startsOf("a1"), 1)
			for _, job := range jobs[1:] {
				assert.ErrorIs(t, s.resultOf(job), c.rest, job)
			}
		})
	}
}

func TestARequeuedJobIsNeverGivenUp(t *testing.T) {
	for name, cause := range map[string]error{"nil": nil, "failure": errBroken, "refusal": pool.Throttled(errBroken, time.Second)} {
		scenarioCase(t, name, func(t *testing.T) {
			cfg := pool.Config[string]{Workers: 1, GiveUpAfter: time.Minute, Breaker: pool.Breaker{Failures: 2}}
			s := newScenario(t, cfg, scenarioOutage(2*time.Hour, pool.Requeue(cause, time.Minute)))
			s.submit("a", "b")
			s.finishWithin(3 * time.Hour)
			assert.Equal(t, 2, s.succeeded(""))
		})
	}
}

func TestTheLogSaysOnceThatABreakerOpensAndOnceThatItCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logged := captureLog(t)
		s := newScenario(t, pool.Config[string]{Workers: 1, MaxAttempts: 3, Breaker: pool.Breaker{Failures: 2}}, scenarioOutage(time.Minute, errBroken))
		s.submit("a", "b")
		scenarioSleep(50 * time.Second)
		assert.Equal(t, 1, strings.Count(logged.String(), "\n"), logged.String())
		assert.Contains(t, logged.String(), errBroken.Error())
		assert.Regexp(t, `2000-01-0[12]|24h|23h59m`, logged.String(), "when it will give up")
		scenarioSleep(time.Minute)
		assert.Equal(t, 2, strings.Count(logged.String(), "\n"), logged.String())
	})
}

func TestTheLogSaysWhenAHoldOfOverAMinuteBegins(t *testing.T) {
	for hold, lines := range map[time.Duration]int{time.Minute: 0, time.Minute + time.Second: 1} {
		scenarioCase(t, hold.String(), func(t *testing.T) {
			logged := captureLog(t)
			s := newScenario(t, pool.Config[string]{Workers: 1}, scenarioOutage(time.Second, pool.Throttled(errBroken, hold)))
			s.submit("a", "b")
			scenarioSleep(time.Second)
			assert.Equal(t, lines, strings.Count(logged.String(), "\n"), logged.String())
		})
	}
}
