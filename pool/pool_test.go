package pool_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/queue"
	"github.com/drip/drip/ticker"
)

func TestPauseHoldsStartsAndResumeReleasesOnlyTheBurst(t *testing.T) {
	bothKinds(t, func(t *testing.T, limit func(ticker.Rate) pool.Limit) {
		r := newRig(t, pool.Config[string]{Workers: 4, Limit: limit(perSecond(10))}, nil)
		r.submit("a", "b", "c", "d")
		time.Sleep(150 * time.Millisecond)
		r.Pause()
		time.Sleep(time.Second)
		assert.True(t, r.Stats().Paused)
		r.Resume()
		r.wait()
		assert.Equal(t, ms(0, 100, 1150, 1250), r.Times())
	})
}

func TestSetLimitRetimesWaitingJobs(t *testing.T) {
	bothKinds(t, func(t *testing.T, limit func(ticker.Rate) pool.Limit) {
		r := newRig(t, pool.Config[string]{Workers: 4, Limit: limit(ticker.Per(1, time.Hour))}, nil)
		r.submit("a", "b", "c")
		synctest.Wait()
		require.NoError(t, r.SetLimit(limit(perSecond(100))))
		r.wait()
		assert.Equal(t, ms(0, 10, 20), r.Times())
	})
}

func TestSettingTheSameLimitChangesNothing(t *testing.T) {
	bothKinds(t, func(t *testing.T, limit func(ticker.Rate) pool.Limit) {
		r := newRig(t, pool.Config[string]{Workers: 4, Limit: limit(perSecond(10))}, nil)
		r.submit("a", "b", "c", "d")
		for range 400 {
			require.NoError(t, r.SetLimit(limit(perSecond(10))))
			time.Sleep(time.Millisecond)
		}
		assert.Equal(t, ms(0, 100, 200, 300), r.Times())
	})
}

func TestChangingTheBurstNeitherGrantsNorLosesPermits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 4, Limit: pool.TokenBucket(perSecond(10), 2)}, nil)
		r.submit("a", "b", "c", "d", "e")
		for i := range 50 {
			time.Sleep(7 * time.Millisecond)
			require.NoError(t, r.SetLimit(pool.TokenBucket(perSecond(10), 4-i%2)))
		}
		time.Sleep(650 * time.Millisecond)
		r.submit("f", "g", "h", "i")
		r.wait()
		assert.Equal(t, ms(0, 0, 100, 200, 300, 1000, 1000, 1000, 1100), r.Times())
	})
}

func TestBadChangesAreRefused(t *testing.T) {
	leaky := newPool(t, nothing, pool.Config[int]{Workers: 1, Limit: pool.LeakyBucket(perSecond(1))})
	assert.ErrorIs(t, leaky.SetLimit(pool.TokenBucket(perSecond(1), 0)), ticker.ErrInvalid)
	assert.ErrorIs(t, leaky.SetWorkers(0), ticker.ErrInvalid)

	_, err := leaky.Stop(t.Context())
	require.NoError(t, err)
	assert.ErrorIs(t, leaky.SetLimit(pool.LeakyBucket(perSecond(2))), pool.ErrClosed)
	assert.ErrorIs(t, leaky.SetWorkers(2), pool.ErrClosed)
}

func TestSetWorkersUpStartsAtOnceAndDownWaitsForTheExcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1}, sleepFor(time.Second))
		r.submit("a", "b", "c", "d", "e")
		time.Sleep(100 * time.Millisecond)
		require.NoError(t, r.SetWorkers(3))
		time.Sleep(100 * time.Millisecond)
		require.NoError(t, r.SetWorkers(1))
		r.wait()
		assert.Equal(t, ms(0, 100, 100, 1100, 2100), r.Times())
	})
}

func TestWaitIdleCoversReportingAndLeavesThePoolOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, OnDone: func(string, error) { time.Sleep(time.Second) }}, nil)
		r.submit("a")
		require.ErrorIs(t, r.WaitIdle(within(t, 500*time.Millisecond)), context.DeadlineExceeded)
		r.wait()
		assert.Equal(t, time.Second, r.Now())
		assert.NoError(t, r.Do(t.Context(), "b"))
	})
}

func TestErrorsAreTheQueues(t *testing.T) {
	assert.Same(t, queue.ErrFull, pool.ErrFull)
	assert.Same(t, queue.ErrClosed, pool.ErrClosed)
}
