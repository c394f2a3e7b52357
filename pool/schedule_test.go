package pool_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/heaptest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func everyKey(l pool.Limit) func(string) pool.Limit { return func(string) pool.Limit { return l } }

// bangs ranks a job by its exclamation marks.
func bangs(job string) int { return strings.Count(job, "!") }

func TestAnUrgentJobTakesTheVeryNextPermit(t *testing.T) {
	bothKinds(t, func(t *testing.T, limit func(ticker.Rate) pool.Limit) {
		for _, quotas := range [][]pool.Quota[string]{nil, {{Limiter: meter(t, perSecond(1000), 1000)}}} {
			r := newRig(t, pool.Config[string]{Workers: 64, Limit: limit(perSecond(1)), Priority: bangs, Quotas: quotas}, nil)
			r.submit("a", "b", "c")
			time.Sleep(900 * time.Millisecond)
			r.submit("d!", "e!!", "f!")
			r.wait()
			assert.Equal(t, []string{"a", "e!!", "d!", "f!", "b", "c"}, r.order)
			assert.Equal(t, ms(0, 1000, 2000, 3000, 4000, 5000), r.Times())
		}
	})
}

func TestKeysTakeTurnsWithinAPriority(t *testing.T) {
	bothKinds(t, func(t *testing.T, limit func(ticker.Rate) pool.Limit) {
		r := newRig(t, pool.Config[string]{Workers: 8, Limit: limit(perSecond(1)), Priority: bangs, Keys: pool.Keys[string]{Of: firstLetter}}, nil)
		r.submitTogether("a1", "a2", "a3", "a4", "b1", "b2", "c1", "c2!")
		r.wait()
		assert.Equal(t, []string{"c2!", "a1", "b1", "c1", "a2", "b2", "a3", "a4"}, r.order)
	})
}

func TestEachKeyKeepsItsOwnRateAndDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plans := map[string]pool.Limit{"a": pool.LeakyBucket(perSecond(1)), "b": pool.TokenBucket(perSecond(10), 2)}
		keys := pool.Keys[string]{Of: firstLetter, Limit: func(key string) pool.Limit { return plans[key] }}
		r := newRig(t, pool.Config[string]{Workers: 1, Priority: bangs, Keys: keys}, nil)
		r.submit("a1!", "a2!", "a3!", "b1", "b2", "b3")
		r.wait()
		assert.Equal(t, map[string][]time.Duration{
			"a1!": ms(0), "a2!": ms(1000), "a3!": ms(2000), "b1": ms(0), "b2": ms(0), "b3": ms(100),
		}, r.attempts)

		err := r.Submit(t.Context(), "\n")
		require.ErrorIs(t, err, ticker.ErrInvalid)
		assert.ErrorContains(t, err, `Keys.Limit("\n"): got the zero Limit`)
	})
}

func TestAKeysPermitIsTakenAtTheStartNotWhileWorkersAreStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys := pool.Keys[string]{Of: firstLetter, Limit: everyKey(pool.LeakyBucket(perSecond(10)))}
		r := newRig(t, pool.Config[string]{Workers: 1, Keys: keys}, func(_ context.Context, job string, _ int) error {
			if job == "slow" {
				time.Sleep(2 * time.Second)
			}
			return nil
		})
		r.submit("slow", "a1", "a2", "a3")
		r.wait()
		assert.Equal(t, ms(0, 2000, 2100, 2200), r.Times())
	})
}

func TestAChangedPlanTakesHoldWithTheNextArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plan := pool.LeakyBucket(ticker.Per(1, time.Hour))
		r := newRig(t, pool.Config[string]{Workers: 1, Keys: pool.Keys[string]{Of: firstLetter, Limit: func(string) pool.Limit { return plan }}}, nil)
		r.submit("a1", "a2")
		synctest.Wait()
		plan = pool.LeakyBucket(perSecond(10))
		r.submit("a3")
		r.wait()
		assert.Equal(t, ms(0, 100, 200), r.Times())
	})
}

func TestAKeysWorkerCapLeavesWorkersForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 3, Keys: pool.Keys[string]{Of: firstLetter, Workers: 2}}, sleepFor(time.Second))
		r.submit("a1", "a2", "a3")
		time.Sleep(100 * time.Millisecond)
		r.submit("b1")
		r.wait()
		assert.Equal(t, map[string][]time.Duration{"a1": ms(0), "a2": ms(0), "a3": ms(1000), "b1": ms(100)}, r.attempts)
	})
}

func TestAFullKeyBlocksOnlyItsOwnSubmitters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, Capacity: 2, Keys: pool.Keys[string]{Of: firstLetter, Capacity: 1}}, nil)
		r.Pause()
		r.submit("a1")
		a2 := background(func() error { return r.Submit(t.Context(), "a2") })
		r.submit("b1", "d1", "e1") // twice Capacity

		keyFull, poolFull := r.TrySubmit(t.Context(), "a3"), r.TrySubmit(t.Context(), "c1")
		assert.True(t, errors.Is(keyFull, pool.ErrFull) && errors.Is(keyFull, pool.ErrKeyFull))
		assert.True(t, errors.Is(poolFull, pool.ErrFull) && !errors.Is(poolFull, pool.ErrKeyFull))

		ctx := within(t, time.Second)
		c1 := background(func() error { return r.Submit(ctx, "c1") })
		c2 := background(func() error { return r.Submit(t.Context(), "c2") })
		require.ErrorIs(t, <-c1, context.DeadlineExceeded)
		r.Resume()
		require.NoError(t, errors.Join(<-a2, <-c2), "c2 inherits the place in its key that c1 gave up")
		r.wait()
		assert.ElementsMatch(t, []string{"a1", "a2", "b1", "c2", "d1", "e1"}, r.order)
		assert.Zero(t, r.Stats().Keys)
	})
}

func TestThrottledHoldsOnlyTheJobsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, MaxAttempts: 1, Keys: pool.Keys[string]{Of: firstLetter}}, throttleOnce("a1", time.Minute))
		r.submit("a1")
		r.wait()
		r.submit("a2", "b1")
		r.wait()
		assert.Equal(t, map[string][]time.Duration{"a1": ms(0), "a2": ms(60_000), "b1": ms(0)}, r.attempts)
	})
}

func TestAKeyThatComesBackEarlyGetsNoFreshBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, Keys: pool.Keys[string]{Of: firstLetter, Limit: everyKey(pool.TokenBucket(perSecond(1), 2))}}, nil)
		r.submit("a1", "a2")
		time.Sleep(1500 * time.Millisecond)
		r.submit("a3", "a4")
		r.wait()
		assert.Equal(t, ms(0, 0, 1500, 2000), r.Times())
	})
}

func TestMemoryFollowsTheKeysInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys := pool.Keys[int]{Of: strconv.Itoa, Limit: everyKey(pool.LeakyBucket(perSecond(1)))}
		p := newPool(t, nothing, pool.Config[int]{Workers: 1, Keys: keys})
		before, goroutines := heaptest.Live(), runtime.NumGoroutine()
		const rounds, perRound = 4, 100_000
		for i := range rounds * perRound {
			if err := p.Submit(context.Background(), i); err != nil {
				t.Fatal(err)
			}
			if (i+1)%perRound == 0 {
				synctest.Wait()
				require.Equal(t, perRound, p.Stats().Keys)
				require.Less(t, heaptest.Live()-before, int64(300*perRound))
				require.LessOrEqual(t, runtime.NumGoroutine(), goroutines+1)
				time.Sleep(1100 * time.Millisecond)
			}
		}
		assert.Zero(t, p.Stats().Keys)
		assert.Less(t, heaptest.Live()-before, int64(3<<19))
	})
}
