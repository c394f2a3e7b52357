package pool_test

import (
	"context"
	"os"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

func TestAJobThatAFreeWorkerCanStartNeedsNoRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 100, Capacity: 10}, sleepFor(time.Second))
		accepted := 0
		for i := range 200 {
			if r.TrySubmit(t.Context(), strconv.Itoa(i)) == nil {
				accepted++
			}
		}
		assert.Equal(t, 110, accepted)
		r.wait()
		assert.Equal(t, 2*time.Second, r.Now())
	})
}

func TestAPoolFullOfDelayedJobsStillTakesOneThatCanStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, Capacity: 1}, sleepFor(time.Second))
		require.NoError(t, r.SubmitAt(t.Context(), "later", time.Now().Add(time.Hour)))
		r.submit("a")
		require.NoError(t, r.Submit(t.Context(), "b"), "it waits for the worker, and not for the hour")
		require.ErrorIs(t, r.TrySubmit(t.Context(), "x"), pool.ErrFull)
		require.ErrorIs(t, r.TrySubmitAt(t.Context(), "y", time.Now().Add(time.Minute)), pool.ErrFull)
		r.wait()
		assert.Equal(t, map[string][]time.Duration{"a": ms(0), "b": ms(1000), "later": ms(3_600_000)}, r.attempts)
	})
}

func TestRetriesCountTowardTwiceCapacityPlusWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 3, Capacity: 2, MaxAttempts: 2, Backoff: fixedBackoff(time.Hour)}, failUntil(2))
		for i := range 20 {
			_ = r.TrySubmit(t.Context(), strconv.Itoa(i))
			synctest.Wait()
		}
		assert.Equal(t, 2*2+3, r.Stats().Delayed)
	})
}

func TestAJobWithoutRoomStillNeedsAPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 100, Capacity: 2, Limit: pool.TokenBucket(perSecond(1), 5)}, sleepFor(time.Minute))
		for i := range 20 {
			_ = r.TrySubmit(t.Context(), strconv.Itoa(i))
			synctest.Wait()
		}
		r.wait()
		assert.Equal(t, ms(0, 0, 0, 0, 0, 1000, 2000), r.Times())
	})
}

func TestAKeyWithFreeWorkersNeedsNoRoomEither(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 50, Keys: pool.Keys[string]{Of: firstLetter, Capacity: 2, Workers: 10}}, sleepFor(time.Second))
		for i := range 12 {
			r.submit("a" + strconv.Itoa(i))
		}
		assert.ErrorIs(t, r.TrySubmit(t.Context(), "ax"), pool.ErrKeyFull)
	})
}

func TestFreedRoomGoesToAQuietKeyOrAHighPriorityAheadOfAFlood(t *testing.T) {
	for newcomer, keys := range map[string]pool.Keys[string]{"quiet": {Of: firstLetter}, "flood!": {}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, pool.Config[string]{Workers: 1, Capacity: 4, Limit: pool.LeakyBucket(perSecond(1)), Priority: bangs, Keys: keys}, nil)
			for i := range 2000 {
				go func() { _ = r.Submit(context.Background(), "flood"+strconv.Itoa(i)) }()
			}
			synctest.Wait()
			require.NoError(t, r.Submit(t.Context(), newcomer))
			assert.Equal(t, map[string]time.Duration{"quiet": 0, "flood!": time.Second}[newcomer], r.Now())
		})
	}
}

func TestAStreamOfNewKeysDoesNotStarveAKeyOfRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, Capacity: 4, Limit: pool.LeakyBucket(perSecond(1)), Keys: pool.Keys[string]{Of: firstLetter}}, nil)
		r.submit("a1")
		synctest.Wait()
		r.submit("a2", "a3", "a4", "a5")
		admitted := background(func() error { return r.Submit(t.Context(), "a6") })
		for key := 'A'; key <= 'Z' && len(admitted) == 0; key++ {
			require.NoError(t, r.Submit(t.Context(), string(key)))
		}
		require.Len(t, admitted, 1)
		assert.LessOrEqual(t, r.Now(), 20*time.Second, "as soon as its four jobs have had their turns")
	})
}

func TestDoFailsAtOnceWhenAHoldOutlastsItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, Capacity: 2}, func(_ context.Context, job string, _ int) error {
			if job == "throttled" {
				time.Sleep(time.Second)
				return pool.Throttled(nil, time.Minute)
			}
			return nil
		})
		r.submit("throttled")
		synctest.Wait()
		waiting := background(func() error { return r.Do(within(t, 10*time.Second), "waiting") })
		patient := background(func() error { return r.Do(within(t, time.Hour), "patient") })
		blocked := background(func() error { return r.Do(within(t, 10*time.Second), "blocked") })
		for _, err := range []error{<-waiting, <-blocked, r.Do(within(t, time.Second), "new")} {
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.True(t, os.IsTimeout(err))
		}
		assert.Equal(t, time.Second, r.Now())
		require.NoError(t, <-patient)
	})
}

func TestDoFailsAtOnceWhenItsBackoffOutlastsItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, MaxAttempts: 2, Backoff: fixedBackoff(time.Minute)}, failUntil(2))
		err := r.Do(within(t, time.Second), "a")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, errBroken)
		assert.Zero(t, r.Now())
	})
}
