package pool_test

import (
	"context"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

func failUntil(last int) func(context.Context, string, int) error {
	return func(_ context.Context, _ string, attempt int) error {
		if attempt < last {
			return errBroken
		}
		return nil
	}
}

// throttleOnce answers the first attempt at one job with a pause of d.
func throttleOnce(throttled string, d time.Duration) func(context.Context, string, int) error {
	return func(_ context.Context, job string, attempt int) error {
		if job == throttled && attempt == 1 {
			return fmt.Errorf("wrapped: %w", pool.Throttled(errBroken, d))
		}
		return nil
	}
}

func TestARetryWaitsWithoutAWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, MaxAttempts: 3, Backoff: func(_ string, attempt int, err error) time.Duration {
			assert.Same(t, errBroken, err)
			return time.Duration(attempt) * time.Second
		}}, failUntil(4))
		r.submit("a", "b")
		r.wait()
		assert.Equal(t, map[string][]time.Duration{"a": ms(0, 1000, 3000), "b": ms(0, 1000, 3000)}, r.attempts)
		assert.Equal(t, map[string]error{"a": errBroken, "b": errBroken}, r.results)
		assert.EqualValues(t, 4, r.Stats().Retried)
	})
}

func TestTheDefaultBackoffGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, MaxAttempts: 5}, failUntil(5))
		require.NoError(t, r.Do(t.Context(), "a"))
		assert.InDelta(t, 1.125, r.Now().Seconds(), 0.375, "half to all of 100 + 200 + 400 + 800 ms")
	})
}

func TestAPermanentErrorIsNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, MaxAttempts: 3}, func(context.Context, string, int) error {
			return fmt.Errorf("wrapped: %w", pool.Permanent(errBroken))
		})
		err := r.Do(t.Context(), "a")
		require.ErrorIs(t, err, errBroken)
		require.EqualError(t, err, "wrapped: broken")
		assert.Len(t, r.order, 1)
		assert.NoError(t, pool.Permanent(nil))
		assert.EqualError(t, pool.Throttled(nil, -time.Second), "throttled for 0s")
	})
}

func TestThrottledHoldsThePoolAndThenReleasesOnlyTheBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := pool.Config[string]{Workers: 1, Limit: pool.TokenBucket(perSecond(10), 2), MaxAttempts: 2}
		r := newRig(t, cfg, throttleOnce("a", 5*time.Second))
		r.submit("a", "b", "c", "d")
		r.wait()
		assert.Equal(t, ms(0, 5000, 5000, 5100, 5200), r.Times())
	})
}

func TestThrottledHoldsEvenOnTheLastAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, MaxAttempts: 1}, throttleOnce("a", time.Second))
		require.ErrorIs(t, r.Do(t.Context(), "a"), errBroken)
		require.NoError(t, r.Do(t.Context(), "b"))
		assert.Equal(t, ms(0, 1000), r.Times())
	})
}

func TestAShorterHoldDoesNotCutALongerOneAndHugeWaitsDoNotWrap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := pool.Config[string]{Workers: 2, MaxAttempts: 2, Backoff: fixedBackoff(math.MaxInt64)}
		r := newRig(t, cfg, func(_ context.Context, job string, _ int) error {
			time.Sleep(time.Duration(len(job)) * time.Second)
			if job == "a" {
				return pool.Throttled(nil, math.MaxInt64)
			}
			return pool.Throttled(nil, time.Second)
		})
		r.submit("a", "bb", "c")
		time.Sleep(1000 * time.Hour)
		assert.Equal(t, ms(0, 0), r.Times())
	})
}
