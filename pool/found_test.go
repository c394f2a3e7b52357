package pool_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

// These are the smallest cases of faults that the random tests, in internal/harness, have found.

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

func TestOneCallersDeadlineDoesNotFailItsBatchAtTheQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quota := meter(t, perSecond(1), 1)
		require.True(t, quota.Allow())
		p, err := pool.NewBatched(func(context.Context, []string) error { return nil }, pool.BatchConfig[string]{MaxSize: 2},
			pool.Config[string]{Workers: 1, Quotas: []pool.Quota[string]{{Limiter: quota}}})
		require.NoError(t, err)
		p.Pause()
		hasty := background(func() error { return p.Do(within(t, time.Millisecond), "hasty") })
		patient := background(func() error { return p.Do(context.Background(), "patient") })
		p.Resume()
		require.ErrorIs(t, <-hasty, context.DeadlineExceeded)
		assert.NoError(t, <-patient)
		_, err = p.Shutdown(context.Background())
		require.NoError(t, err)
	})
}

func TestEverySubmitterWhoWaitsToMergeIsAnsweredWhenItsPlanHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gone atomic.Bool
		plan := func(string) pool.Limit {
			if gone.Load() {
				return pool.Limit{}
			}
			return pool.LeakyBucket(perSecond(100))
		}
		slowly := func(waiting, _ string) string {
			time.Sleep(time.Second)
			return waiting
		}
		r := newRig(t, pool.Config[string]{
			Workers: 1, Keys: pool.Keys[string]{Of: firstLetter, Limit: plan},
			Coalesce: pool.Coalesce[string]{ID: firstLetter, Merge: slowly},
		}, nil)
		r.Pause()
		r.submit("a0")
		var answers []<-chan error
		for _, job := range []string{"a1", "a2", "a3", "a4", "a5"} {
			answers = append(answers, background(func() error { return r.Submit(within(t, time.Hour), job) }))
		}
		gone.Store(true)
		for _, answer := range answers {
			require.NotErrorIs(t, <-answer, context.DeadlineExceeded)
		}
	})
}

func TestWaitsDuringAProbeOfASharedServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{
			Workers: 1, Keys: pool.Keys[string]{Of: firstLetter, SharedServer: true},
			Breaker: pool.Breaker{Failures: 1, Cooldown: time.Second},
		}, func(_ context.Context, _ string, attempt int) error {
			if attempt == 1 {
				return errBroken
			}
			time.Sleep(time.Minute)
			return nil
		})
		r.submit("a")
		time.Sleep(2 * time.Second)
		r.submit("b")
		time.Sleep(time.Second)
		require.Contains(t, r.Waits(), pool.Wait{Reason: "workers", Keys: 1, Total: time.Second})
	})
}

func TestBlockedJobStartsWhenItsDuplicateEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{
			Workers: 2, Capacity: 1, Keys: pool.Keys[string]{Of: firstLetter},
			Coalesce: pool.Coalesce[string]{ID: func(job string) string { return job[:2] }},
		}, sleepFor(time.Second))
		s.PauseKey("x")
		s.PauseKey("y")
		s.submit("a1 first")
		synctest.Wait()
		s.submit("x1", "y1")
		s.offer("a1 second")
		scenarioSleep(time.Minute)
		assert.Equal(t, ms(1000), s.startsOf("a1 second"))
	})
}

func TestSubmitAllThatWaitsForRoomKeepsItsKeysNewPlan(t *testing.T) {
	withDisk(t, func(t *testing.T, d *disk) {
		var rate atomic.Int64
		rate.Store(100)
		r := d.startPaused(pool.Config[string]{
			Workers: 1, Capacity: 1,
			Keys: pool.Keys[string]{Of: firstLetter, Limit: func(string) pool.Limit { return pool.LeakyBucket(perSecond(int(rate.Load()))) }},
		})
		submitted := background(func() error {
			_, err := r.SubmitAll(context.Background(), scenarioJobs("a", 4))
			return err
		})
		scenarioSleep(time.Second)
		rate.Store(1)
		require.NoError(t, r.RefreshKey("a"))

		r.Resume()
		require.NoError(t, <-submitted)
		r.wait()
		require.Equal(t, ms(1000, 2000, 3000, 4000), r.Times())
	})
}

func TestStatsCountARetryWhileItMerges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{
			Workers: 1, MaxAttempts: 2,
			Coalesce: pool.Coalesce[string]{ID: firstLetter, Merge: func(_, newer string) string {
				time.Sleep(time.Minute)
				return newer
			}},
		}, func(_ context.Context, job string, _ int) error {
			if time.Sleep(time.Second); job == "a1" {
				return errBroken
			}
			return nil
		})
		s.submit("a1")
		synctest.Wait()
		s.submit("a2")
		scenarioSleep(2 * time.Second)
		stats := s.Stats()
		assert.EqualValues(t, 2, stats.Accepted)
		assert.Equal(t, 2, stats.Waiting+stats.Delayed)
		s.finishWithin(time.Hour)
		assert.Zero(t, s.Stats().Waiting)
	})
}

func TestJobStoredDuringShutdownDoesNotOvertakeOneLeftInTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &slowDisk{disk: newDisk(t)}
		s := newScenario(t, pool.Config[string]{Workers: 1, Store: d, Keys: pool.Keys[string]{Of: firstLetter, Ordered: true}},
			func(_ context.Context, job string, _ int) error {
				if job == "a1" {
					return pool.Permanent(pool.Throttled(errBroken, time.Minute))
				}
				return nil
			})
		require.NoError(t, s.Restore(t.Context()))
		s.submit("a1", "a2")
		scenarioSleep(time.Second)
		d.delay.Store(int64(2 * time.Minute))
		submitted := background(func() error { return s.Submit(context.Background(), "a3") })
		_, err := s.Shutdown(context.Background())
		require.NoError(t, err)
		require.NoError(t, <-submitted)
		assert.Equal(t, []string{"a1"}, s.order)
	})
}

// A slowDisk takes some time over each write.
type slowDisk struct {
	*disk
	delay atomic.Int64
}

func (d *slowDisk) Write(ctx context.Context, changes []pool.Change) error {
	time.Sleep(time.Duration(d.delay.Load()))
	return d.disk.Write(ctx, changes)
}
