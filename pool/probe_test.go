package pool_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drip/drip/pool"
)

func TestAProbeThatGetsAnyAnswerClosesTheBreaker(t *testing.T) {
	for name, answer := range map[string]error{"permanent": pool.Permanent(errBroken), "requeued": pool.Requeue(nil, time.Hour)} {
		scenarioCase(t, name, func(t *testing.T) {
			outage := scenarioOutage(time.Second, errBroken)
			s := newScenario(t, pool.Config[string]{Workers: 1, MaxAttempts: 10, Breaker: pool.Breaker{Failures: 5}}, func(ctx context.Context, job string, attempt int) error {
				if err := outage(ctx, job, attempt); err != nil || job[0] == 'g' {
					return err
				}
				return answer
			})
			s.submit(scenarioJobs("good", 20)...)
			s.submit(scenarioJobs("missing", 200)...)
			scenarioSleep(6 * time.Second)
			assert.Equal(t, 20, s.succeeded("good"))
		})
	}
}

func TestAFailureStraightAfterAPermanentProbeReopensTheBreakerAndIsNotCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		s := newScenario(t, pool.Config[string]{Workers: 1, Breaker: pool.Breaker{Failures: 3}}, func(context.Context, string, int) error {
			if calls.Add(1) == 4 {
				return pool.Permanent(errBroken)
			}
			return errBroken
		})
		s.submit(scenarioJobs("a", 20)...)
		scenarioSleep(time.Second)
		before := s.Stats().Failed
		scenarioSleep(5 * time.Second)
		assert.EqualValues(t, 5, calls.Load())
		assert.Equal(t, 1, s.Stats().BreakersOpen)
		assert.Equal(t, before+1, s.Stats().Failed, "only the probe ends")
	})
}

func TestAProbeThatNeverReturnsDoesNotHoldBackTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hung atomic.Bool
		outage := scenarioOutage(time.Second, errBroken)
		s := newScenario(t, pool.Config[string]{Workers: 8, MaxAttempts: 10, Breaker: pool.Breaker{Failures: 5}}, func(ctx context.Context, job string, attempt int) error {
			err := outage(ctx, job, attempt)
			if err == nil && !hung.Swap(true) {
				<-t.Context().Done()
			}
			return err
		})
		s.submit(scenarioJobs("a", 50)...)
		scenarioSleep(16 * time.Second)
		assert.Equal(t, 49, s.succeeded("a"))
	})
}

func TestAFewBadJobsAmongManyCostNoTimeAtTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{
			Workers: 8, Capacity: 10_000, Limit: pool.LeakyBucket(perSecond(50)), MaxAttempts: 3, Breaker: pool.Breaker{Failures: 5},
		}, func(_ context.Context, job string, _ int) error {
			if strings.HasSuffix(job, "50") {
				return errBroken
			}
			return nil
		})
		s.submit(scenarioJobs("a", 10_000)...)
		s.finishWithin(4 * time.Minute)
		assert.Equal(t, 9900, s.succeeded("a"))
	})
}

func TestAJobAtFaultSpendsItsAttemptsAndNeverOpensTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := pool.Config[string]{Workers: 1, MaxAttempts: 6, Backoff: fixedBackoff(time.Second), Breaker: pool.Breaker{Failures: 2}}
		s := newScenario(t, cfg, func(_ context.Context, job string, _ int) error {
			if job == "bad" {
				return errBroken
			}
			return nil
		})
		s.submit("bad", "good")
		s.finishWithin(time.Minute)
		assert.Equal(t, ms(0, 1000, 2000, 3000, 4000, 5000), s.startsOf("bad"))
		assert.ErrorIs(t, s.resultOf("bad"), errBroken)
	})
}

func TestASuccessThatBeganBeforeAJobFailedDoesNotPutItAtFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outage := scenarioOutage(time.Minute, errBroken)
		cfg := pool.Config[string]{Workers: 2, MaxAttempts: 4, Backoff: fixedBackoff(time.Second), Breaker: pool.Breaker{Failures: 2}}
		s := newScenario(t, cfg, func(ctx context.Context, job string, attempt int) error {
			if job == "early" {
				return scenarioWork(ctx, 500*time.Millisecond)
			}
			return outage(ctx, job, attempt)
		})
		s.submit("early")
		scenarioSleep(time.Millisecond)
		s.submit("unlucky")
		s.finishWithin(2 * time.Minute)
		assert.NoError(t, s.resultOf("unlucky"))
	})
}

func TestABrokenKeyRanksByItsMostUrgentJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{
			Workers: 4, Limit: pool.LeakyBucket(perSecond(10)), MaxAttempts: 10, Breaker: pool.Breaker{Failures: 3},
			Keys: pool.Keys[string]{Of: firstLetter}, Priority: func(job string) int { return int(job[1] - '0') },
		}, scenarioOutage(250*time.Millisecond, errBroken))
		s.submit(scenarioJobs("a9-", 10)...)
		s.submit("a0")
		s.submit(scenarioJobs("b1-", 900)...)
		scenarioSleep(10 * time.Second)
		assert.Equal(t, 10, s.succeeded("a9"))
	})
}

func TestAProbesOwnDoPassesTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s scenario
		s = newScenario(t, pool.Config[string]{Workers: 8, MaxAttempts: 3, Breaker: pool.Breaker{Failures: 1}}, func(ctx context.Context, job string, attempt int) error {
			switch {
			case job == "child":
				return nil
			case attempt == 1:
				return errBroken
			}
			return s.Do(ctx, "child")
		})
		s.submit("parent")
		s.finishWithin(time.Minute)
		assert.NoError(t, s.resultOf("parent"))
		assert.Equal(t, ms(5000), s.startsOf("child"))
	})
}
