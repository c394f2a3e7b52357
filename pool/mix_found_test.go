package pool_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

// These are the smallest cases of rare faults that the random mixes can meet.

func TestSubmitterWhoWaitedToMergeKeepsItsKeysNewPlan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rate atomic.Int64
		rate.Store(100)
		r := newRig(t, pool.Config[string]{
			Workers: 1, Capacity: 1,
			Keys:     pool.Keys[string]{Of: firstLetter, Limit: func(string) pool.Limit { return pool.LeakyBucket(perSecond(int(rate.Load()))) }},
			Coalesce: pool.Coalesce[string]{ID: func(job string) string { return job }},
		}, nil)
		r.Pause()
		r.submit("a1")
		twin := func() error { return r.Submit(context.Background(), "a2") }
		first, second := background(twin), background(twin)
		rate.Store(1)
		require.NoError(t, r.RefreshKey("a"))

		r.Resume()
		require.NoError(t, <-first)
		require.NoError(t, <-second)
		r.wait()
		require.Equal(t, ms(0, 1000), r.Times())
	})
}

func TestJobIsNotTooLargeForTheCostOfOneThatLeftItsBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quota := meter(t, perSecond(1), 4)
		distant := limiterFunc(func(ctx context.Context, n int) error {
			time.Sleep(time.Second)
			return quota.WaitN(context.WithoutCancel(ctx), n)
		})
		p, err := pool.NewBatched(func(context.Context, []string) error { return nil }, pool.BatchConfig[string]{MaxSize: 2},
			pool.Config[string]{Workers: 1, Quotas: []pool.Quota[string]{{Limiter: distant, Cost: length}}})
		require.NoError(t, err)
		p.Pause()
		stays := background(func() error { return p.Do(context.Background(), "abc") })
		leaves := background(func() error { return p.Do(within(t, time.Millisecond), "xyz") })
		p.Resume()
		require.ErrorIs(t, <-leaves, context.DeadlineExceeded)
		require.NoError(t, <-stays)
		_, err = p.Shutdown(context.Background())
		require.NoError(t, err)
	})
}
