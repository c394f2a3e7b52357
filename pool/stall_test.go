package pool_test

import (
	"context"
	"errors"
	"runtime/metrics"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestLoweringTheWorkersDoesNotStrandHandlersThatWaitInDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s scenario
		s = newScenario(t, pool.Config[string]{Workers: 4, Keys: pool.Keys[string]{Of: firstLetter}}, func(ctx context.Context, job string, _ int) error {
			if job[0] == 'c' {
				return nil
			}
			return s.Do(ctx, "child of "+job)
		})
		s.PauseKey("c")
		s.submit("p1", "p2")
		synctest.Wait()
		require.NoError(t, s.SetWorkers(2))
		s.ResumeKey("c")
		s.finishWithin(time.Minute)
		if err := errors.Join(s.resultOf("p1"), s.resultOf("p2")); err != nil {
			assert.ErrorIs(t, err, pool.ErrFull)
		}
	})
}

func TestAdaptWorkersDoesNotStrandHandlersThatWaitInDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s scenario
		s = newScenario(t, pool.Config[string]{Workers: 32, Capacity: 5000, AdaptWorkers: true}, func(ctx context.Context, job string, _ int) error {
			switch job[0] {
			case 'f':
				return scenarioWork(ctx, 10*time.Millisecond)
			case 's':
				time.Sleep(time.Second)
				return context.DeadlineExceeded
			case 'p':
				return s.Do(ctx, "for "+job)
			}
			return nil
		})
		s.submit(scenarioJobs("fast", 1000)...)
		s.submit(scenarioJobs("parent", 4)...)
		s.submit(scenarioJobs("slow", 300)...)
		s.finishWithin(time.Hour)
	})
}

func TestForEachInAHandlerDoesNotWaitForRoomInTheHandlersPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s scenario
		s = newScenario(t, pool.Config[string]{Workers: 1, Capacity: 2}, func(ctx context.Context, job string, _ int) error {
			if job != "parent" {
				return nil
			}
			return pool.ForEach(ctx, slices.Values(scenarioJobs("child", 20)), s.Submit, pool.Config[string]{Workers: 2})
		})
		s.submit("parent")
		s.finishWithin(time.Minute)
		assert.ErrorIs(t, s.resultOf("parent"), pool.ErrFull)
	})
}

func TestTheValuesOfAHandlerThatHasReturnedDoNotMakeDoFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kept := make(chan context.Context, 1)
		s := newScenario(t, pool.Config[string]{Workers: 1}, func(ctx context.Context, job string, _ int) error {
			if job == "first" {
				kept <- context.WithoutCancel(ctx)
				return nil
			}
			return scenarioWork(ctx, time.Second)
		})
		s.submit("first", "second")
		ctx, cancel := context.WithTimeout(<-kept, time.Minute)
		defer cancel()
		synctest.Wait()
		assert.NoError(t, s.Do(ctx, "follow-up"))
	})
}

func TestAQuotaThatIsNeverShortHasNoSayInWhoStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		costs := map[string]int{"a": 10, "b": 4000}
		s := newScenario(t, pool.Config[string]{
			Workers: 4, Capacity: 2000, Limit: pool.LeakyBucket(perSecond(10)), Keys: pool.Keys[string]{Of: firstLetter},
			Quotas: []pool.Quota[string]{{Limiter: scenarioMeter(t, perSecond(1e6), 1e6), Cost: func(job string) int { return costs[job[:1]] }}},
		}, nil)
		s.submitTogether(append(scenarioJobs("a", 700), scenarioJobs("b", 700)...)...)
		scenarioSleep(time.Minute)
		assert.InDelta(t, 300, s.succeeded("a"), 3)
		assert.InDelta(t, 300, s.succeeded("b"), 3)
	})
}

func TestASlowCostUnderAFloodStillLetsJobsRunAtTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{
			Workers: 8, Limit: pool.LeakyBucket(perSecond(100)), MaxAge: 500 * time.Millisecond,
			Quotas: []pool.Quota[string]{{Limiter: scenarioMeter(t, perSecond(1e6), 1e6), Cost: func(string) int {
				time.Sleep(2 * time.Millisecond)
				return 1
			}}},
		}, nil)
		var submitters sync.WaitGroup
		for _, job := range scenarioJobs("a", 3000) {
			submitters.Go(func() { _ = s.TrySubmit(t.Context(), job) })
			time.Sleep(time.Millisecond)
		}
		submitters.Wait()
		assert.InDelta(t, 300, s.succeeded("a"), 5)
	})
}

func TestAnUrgentCheapJobDoesNotWaitForADearOnesPermits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quota := scenarioMeter(t, ticker.Per(60_000, time.Minute), 60_000)
		quota.Adjust(55_000)
		costs := map[string]int{"dear": 60_000, "urgent": 1}
		s := newScenario(t, pool.Config[string]{
			Workers: 2, Priority: func(job string) int { return -costs[job] },
			Quotas: []pool.Quota[string]{{Limiter: quota, Cost: func(job string) int { return costs[job] }}},
		}, nil)
		s.submit("dear")
		synctest.Wait()
		s.submit("urgent")
		s.finishWithin(56 * time.Second)
		assert.Equal(t, ms(0), s.startsOf("urgent"))
	})
}

func TestSmallJobsThatOvertakeADearOneDoNotOverfillAWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		window, err := ticker.NewWindow(1000, time.Minute)
		require.NoError(t, err)
		cost := func(job string) int { return map[string]int{"f": 0, "d": 1000, "s": 1}[job[:1]] }
		s := newScenario(t, pool.Config[string]{
			Workers: 2, Limit: pool.LeakyBucket(perSecond(20)), Priority: func(job string) int { return -cost(job) },
			Quotas: []pool.Quota[string]{{Limiter: window, Cost: cost}},
		}, nil)
		s.submit("free", "dear")
		synctest.Wait()
		s.submit(scenarioJobs("small", 999)...)
		s.finishWithin(5 * time.Minute)

		// A permit may be taken a little before its job starts, so the span is a little short.
		dear, inSpan := s.startsOf("dear")[0], 0
		for _, job := range scenarioJobs("small", 999) {
			if (s.startsOf(job)[0] - dear).Abs() < 59*time.Second {
				inSpan++
			}
		}
		assert.Zero(t, inSpan, "small jobs in the same minute as the one that fills it")
	})
}

func TestDoFailsAtOnceBehindAJobThatWaitsPastItsDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		cfg pool.Config[string]
		err error
	}{
		"ordered, behind a backoff": {pool.Config[string]{Backoff: fixedBackoff(time.Hour), Keys: pool.Keys[string]{Of: firstLetter, Ordered: true}}, errBroken},
		"merged, under a hold":      {pool.Config[string]{Coalesce: pool.Coalesce[string]{ID: firstLetter}}, pool.Throttled(errBroken, time.Hour)},
	} {
		scenarioCase(t, name, func(t *testing.T) {
			c.cfg.Workers, c.cfg.MaxAttempts = 1, 3
			s := newScenario(t, c.cfg, scenarioOutage(time.Second, c.err))
			s.submit("a1", "b1")
			scenarioSleep(time.Second)
			for _, job := range []string{"a2", "b2"} {
				assert.ErrorIs(t, s.Do(within(t, time.Minute), job), context.DeadlineExceeded)
			}
			assert.Equal(t, time.Second, s.Now())
		})
	}
}

func TestCostIsAskedOnceForEachBatchedJobOfRisingPriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int64
		s := newBatchScenario(t, pool.BatchConfig[string]{MaxSize: 500}, pool.Config[string]{
			Workers: 1, Limit: pool.LeakyBucket(perSecond(1)),
			Priority: func(job string) int {
				n, _ := strconv.Atoi(job)
				return n
			},
			Quotas: []pool.Quota[string]{{Limiter: scenarioMeter(t, perSecond(1e6), 1e6), Cost: func(string) int {
				asked.Add(1)
				return 1
			}}},
		}, nil)
		for _, job := range scenarioJobs("", 500) {
			s.submit(job)
			synctest.Wait()
		}
		s.finishWithin(time.Minute)
		assert.EqualValues(t, 500, asked.Load())
	})
}

func TestMapStartsNoGoroutineForEachItem(t *testing.T) {
	created := func() uint64 {
		sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
		if metrics.Read(sample); sample[0].Value.Kind() == metrics.KindBad {
			t.Skip("this version of Go does not count the goroutines that it creates")
		}
		return sample[0].Value.Uint64()
	}
	for name, cfg := range map[string]pool.Config[int]{
		"Priority": {Workers: 4, Priority: func(n int) int { return n % 3 }},
		"Keys":     {Workers: 4, Keys: pool.Keys[int]{Of: func(n int) string { return strconv.Itoa(n % 3) }}},
		"Coalesce": {Workers: 4, Coalesce: pool.Coalesce[int]{ID: strconv.Itoa}},
	} {
		before := created()
		synctest.Test(t, func(t *testing.T) {
			results, err := pool.Map(within(t, time.Minute), upTo(2000), double, cfg)
			require.NoError(t, err)
			assert.Len(t, slices.Collect(results), 2000)
		})
		assert.Less(t, created()-before, uint64(200), name)
	}
}

func TestAMergedDoFailsAsSoonAsAHoldOutlastsItsDeadline(t *testing.T) {
	for name, job := range map[string]string{"merged with the job that runs": "a2", "merged with one that waits": "b2"} {
		scenarioCase(t, name, func(t *testing.T) {
			cfg := pool.Config[string]{Workers: 1, MaxAttempts: 3, Coalesce: pool.Coalesce[string]{ID: firstLetter}}
			s := newScenario(t, cfg, func(context.Context, string, int) error {
				time.Sleep(time.Second)
				return pool.Throttled(errBroken, time.Hour)
			})
			s.submit("a1", "b1")
			synctest.Wait()
			assert.ErrorIs(t, s.Do(within(t, time.Minute), job), context.DeadlineExceeded)
			assert.Equal(t, time.Second, s.Now())
		})
	}
}
