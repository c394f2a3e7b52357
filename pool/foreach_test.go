package pool_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestForEachRunsEveryItemAtTheRateWithRetries(t *testing.T) {
	bothKinds(t, func(t *testing.T, limit func(ticker.Rate) pool.Limit) {
		log := ratetest.NewLog()
		require.NoError(t, pool.ForEach(context.WithValue(t.Context(), traceKey{}, "trace"), upTo(3), func(ctx context.Context, n int) error {
			log.Add()
			assert.Equal(t, "trace", ctx.Value(traceKey{}))
			if n == 2 && pool.AttemptNumber(ctx) == 1 {
				return errBroken
			}
			return nil
		}, pool.Config[int]{Workers: 2, Capacity: 1, Limit: limit(perSecond(1)), MaxAttempts: 2}))
		assert.Equal(t, ms(0, 1000, 2000, 3000), log.Times())
	})
}

func TestForEachStartsNothingAfterTheFirstFailureAndLeavesNothingRunning(t *testing.T) {
	logged := captureLog(t)
	for _, withOnDone := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var in counted
			var started, running, told atomic.Int64
			cfg := pool.Config[int]{Workers: 4, Capacity: 8}
			if withOnDone {
				cfg.OnDone = func(int, error) { told.Add(1) }
			}
			start := time.Now()
			err := pool.ForEach(t.Context(), in.forever, func(ctx context.Context, n int) error {
				started.Add(1)
				running.Add(1)
				defer running.Add(-1)
				defer time.Sleep(time.Second)
				if n == 2 {
					return errBroken
				}
				<-ctx.Done()
				assert.Same(t, errBroken, context.Cause(ctx))
				return ctx.Err()
			}, cfg)
			assert.Same(t, errBroken, err)
			assert.Equal(t, []int64{4, 0}, []int64{started.Load(), running.Load()})
			assert.Equal(t, 2*time.Second, time.Since(start))
			assert.True(t, in.ended.Load())
			assert.Equal(t, withOnDone, told.Load() == in.read.Load())
		})
	}
	assert.Empty(t, logged.String())
}

func TestForEachReturnsTheErrorOfTheContextAnExpiryOrARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := pool.Config[int]{Workers: 1, Limit: pool.LeakyBucket(perSecond(1))}
		ctx := within(t, 1500*time.Millisecond)
		assert.Equal(t, context.DeadlineExceeded, pool.ForEach(ctx, upTo(9), nothing, slow))
		assert.Equal(t, context.DeadlineExceeded, pool.ForEach(ctx, upTo(0), nothing, slow))

		slow.MaxAge = time.Millisecond
		require.ErrorIs(t, pool.ForEach(t.Context(), upTo(9), nothing, slow), pool.ErrExpired)

		slow.Keys = pool.Keys[int]{Of: strconv.Itoa, Limit: everyKey(pool.Limit{})}
		assert.ErrorIs(t, pool.ForEach(t.Context(), upTo(9), nothing, slow), ticker.ErrInvalid)
	})
}

func TestAPanicInForEachsInputCancelsTheRestAndGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended := false
		assert.PanicsWithValue(t, "in the input", func() {
			_ = pool.ForEach(t.Context(), func(yield func(int) bool) {
				yield(1)
				synctest.Wait()
				panic("in the input")
			}, func(ctx context.Context, _ int) error {
				<-ctx.Done()
				ended = true
				return nil
			}, pool.Config[int]{Workers: 1})
		})
		assert.True(t, ended)
	})
}

func TestASlowOnDoneDoesNotPutOffTheEndOfForEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := ratetest.NewLog()
		err := pool.ForEach(t.Context(), upTo(9), func(context.Context, int) error {
			log.Add()
			return errBroken
		}, pool.Config[int]{Workers: 4, Limit: pool.LeakyBucket(perSecond(1)), OnDone: func(int, error) { time.Sleep(time.Minute) }})
		assert.Same(t, errBroken, err)
		assert.Equal(t, ms(0), log.Times())
	})
}
