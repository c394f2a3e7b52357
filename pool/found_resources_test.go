package pool_test

import (
	"context"
	"errors"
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

// These are the smallest cases of faults with quotas and caps that the random tests have found.

// digitAt returns a Cost that is one digit of the job.
func digitAt(i int) func(string) int { return func(job string) int { return int(job[i] - '0') } }

func TestHandlersDoDoesNotWaitBehindAJobThatNeedsTheHandlersSlots(t *testing.T) {
	for name, c := range map[string]struct {
		batch int
		cfg   pool.Config[string]
		want  error
	}{
		"in one line":    {},
		"in one batch":   {batch: 2},
		"of another key": {cfg: pool.Config[string]{Keys: pool.Keys[string]{Of: func(job string) string { return job }}}},
		"of its ordered key": {
			cfg:  pool.Config[string]{Keys: pool.Keys[string]{Of: firstLetter, Ordered: true}},
			want: pool.ErrFull,
		},
		"that it merges into": {
			cfg:  pool.Config[string]{Coalesce: pool.Coalesce[string]{ID: firstLetter, Merge: func(older, _ string) string { return older }}},
			want: pool.ErrFull,
		},
	} {
		scenarioCase(t, name, func(t *testing.T) {
			var s batchScenario
			c.cfg.Workers, c.cfg.Caps = 4, []pool.Cap[string]{{Slots: capsSlots(t, 3), Cost: digitAt(1)}}
			s = newBatchScenario(t, pool.BatchConfig[string]{MaxSize: max(c.batch, 1)}, c.cfg, func(ctx context.Context, jobs []string) error {
				if jobs[0] == "a2" {
					time.Sleep(time.Second)
					ctx, cancel := context.WithTimeout(ctx, time.Minute)
					defer cancel()
					assert.ErrorIs(t, s.Do(ctx, "b1"), c.want)
				}
				return nil
			})
			s.submit("a2")
			synctest.Wait()
			s.submit("b2")
			s.finishWithin(2 * time.Second)
		})
	}
}

func TestJobThatIsTooLargeIsNotPaidForInParts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		window, err := ticker.NewWindow(2, time.Second)
		require.NoError(t, err)
		s := newScenario(t, pool.Config[string]{
			Workers: 1, Priority: digitAt(1), Quotas: []pool.Quota[string]{{Limiter: window, Cost: digitAt(1)}},
		}, nil)
		s.submit("a2", "b2")
		scenarioSleep(time.Second / 2)
		s.submit("c3") // it finds in hand what was fetched for b2
		s.finishWithin(time.Minute)
		assert.ErrorIs(t, s.resultOf("c3"), ticker.ErrTooLarge)
		assert.NoError(t, s.resultOf("b2"))
	})
}

func TestJobsGetPastACalendarThatOneOfThemIsTooLargeFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calendar, err := ticker.NewCalendar(2, ticker.Daily(time.UTC))
		require.NoError(t, err)
		s := newScenario(t, pool.Config[string]{
			Workers: 1, Priority: digitAt(1), Quotas: []pool.Quota[string]{{Limiter: calendar, Cost: digitAt(1)}},
		}, nil)
		s.submit("a2", "b2")
		scenarioSleep(time.Hour)
		s.submit("c3")
		s.finishWithin(24 * time.Hour)
		assert.NoError(t, s.resultOf("b2"))
	})
}

func TestProbeOfASharedServerDoesNotFailForAnotherJobsCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quota := meter(t, perSecond(100), 2)
		distant := limiterFunc(func(ctx context.Context, n int) error {
			time.Sleep(100 * time.Millisecond)
			return quota.WaitN(ctx, n)
		})
		s := newScenario(t, pool.Config[string]{
			Workers: 2, Keys: pool.Keys[string]{Of: firstLetter, SharedServer: true},
			Breaker: pool.Breaker{Failures: 1, Cooldown: time.Second},
			Quotas:  []pool.Quota[string]{{Limiter: distant, Cost: digitAt(1)}},
		}, func(_ context.Context, job string, _ int) error {
			if time.Sleep(time.Second); job == "a0" {
				return errBroken
			}
			return nil
		})
		s.submit("a0", "b3", "b1")
		scenarioSleep(50 * time.Millisecond)
		require.NoError(t, s.SetWorkers(1)) // so b3 has been refused, and has not ended, when the breaker opens
		s.finishWithin(time.Minute)
		assert.ErrorIs(t, s.resultOf("b3"), ticker.ErrTooLarge)
		assert.NoError(t, s.resultOf("b1"))
	})
}

func TestUrgentJobDoesNotCancelTheFetchesOfTwoQuotasForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int64
		counted := func() ticker.Limiter {
			quota := meter(t, perSecond(1), 4)
			require.NoError(t, quota.WaitN(t.Context(), 4))
			return limiterFunc(func(ctx context.Context, n int) error {
				if asked.Add(1) > 100 {
					return errors.New("asked too often")
				}
				return quota.WaitN(ctx, n)
			})
		}
		s := newScenario(t, pool.Config[string]{
			Workers: 4, Keys: pool.Keys[string]{Of: firstLetter}, Priority: func(job string) int { return strings.Count(job, "!") },
			Quotas: []pool.Quota[string]{{Limiter: counted(), Cost: digitAt(1)}, {Limiter: counted(), Cost: digitAt(2)}},
		}, nil)
		for _, job := range []string{"a40", "b04", "c11!"} {
			s.submit(job)
			scenarioSleep(100 * time.Millisecond)
		}
		s.finishWithin(time.Minute)
		assert.Less(t, asked.Load(), int64(20))
	})
}

func TestKeysOwnCapCostsItNoTurnAtASharedQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		window, err := ticker.NewWindow(10, time.Second)
		require.NoError(t, err)
		s := newScenario(t, pool.Config[string]{
			Workers: 20, Keys: pool.Keys[string]{Of: firstLetter, Weight: func(key string) int { return 1 + 3*strings.Count(key, "a") }},
			Quotas: []pool.Quota[string]{{Limiter: window}},
			Caps:   []pool.Cap[string]{{Slots: capsSlots(t, 100), PerKey: true}},
		}, nil)
		s.submitTogether(append(scenarioJobs("a", 400), scenarioJobs("b", 400)...)...)
		scenarioSleep(2500 * time.Millisecond) // the quota has been found to be short
		before := s.succeeded("a")
		scenarioSleep(30 * time.Second)
		assert.InDelta(t, 240, s.succeeded("a")-before, 5)
	})
}

func TestKeysOwnCapCostsItNoTurnAtTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{
			Workers: 20, Capacity: 2000, Limit: pool.TokenBucket(perSecond(5), 2),
			Keys: pool.Keys[string]{Of: firstLetter, Weight: func(key string) int { return map[string]int{"a": 2, "b": 3, "c": 1, "d": 3}[key] }},
			Caps: []pool.Cap[string]{{Slots: capsSlots(t, 100), PerKey: true}},
		}, nil)
		s.submitTogether(slices.Concat(scenarioJobs("a", 400), scenarioJobs("b", 400), scenarioJobs("c", 400), scenarioJobs("d", 400))...)
		scenarioSleep(3 * time.Minute)
		assert.InDelta(t, 100, s.succeeded("c"), 2)
	})
}

func TestJobDoesNotWaitForTheCostOfOneThatLeftItsBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quota := meter(t, ticker.Per(1, time.Hour), 9)
		require.NoError(t, quota.WaitN(t.Context(), 8))
		s := newBatchScenario(t, pool.BatchConfig[string]{MaxSize: 2},
			pool.Config[string]{Workers: 1, Quotas: []pool.Quota[string]{{Limiter: quota, Cost: digitAt(1)}}}, nil)
		s.submitTogether("a1", "b8")
		scenarioSleep(time.Second)
		s.Remove(func(job string) bool { return job == "b8" })
		s.finishWithin(time.Second)
	})
}
