package pool_test

import (
	"context"
	"fmt"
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

func runFailedJobs[T any](failed []pool.Failure[T]) (jobs []T) {
	for _, f := range failed {
		jobs = append(jobs, f.Job)
	}
	return jobs
}

func TestRunWaitsOutABanAndReturnsEveryURLThatItCouldNotDelete(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls, deleted, duringBan atomic.Int64
		clock := ratetest.NewLog()
		const banBegins, banEnds = 500 * time.Millisecond, 5500 * time.Millisecond
		failed, err := pool.Run(within(t, time.Minute), scenarioJobs("/", 40), func(_ context.Context, url string) error {
			calls.Add(1)
			switch now := clock.Now(); {
			case now >= banBegins && now < banEnds:
				duringBan.Add(1)
				return pool.Throttled(errBroken, 5*time.Second)
			case url == "/3" || url == "/30":
				return pool.Permanent(errBroken)
			}
			deleted.Add(1)
			return nil
		}, pool.Config[string]{Workers: 8, Limit: pool.LeakyBucket(perSecond(20)), MaxAttempts: 3})
		require.Error(t, err)
		assert.Equal(t, []string{"/3", "/30"}, runFailedJobs(failed))
		assert.EqualValues(t, 38, deleted.Load())
		assert.EqualValues(t, 1, duringBan.Load())
		assert.EqualValues(t, 41, calls.Load())
	})
}

func TestRunReturnsNothingWhenEveryJobSucceeds(t *testing.T) {
	for _, n := range []int{0, 1, 3000} {
		scenarioCase(t, strconv.Itoa(n), func(t *testing.T) {
			var calls atomic.Int64
			failed, err := pool.Run(within(t, time.Hour), make([]int, n), func(ctx context.Context, _ int) error {
				calls.Add(1)
				return scenarioWork(ctx, time.Second)
			}, pool.Config[int]{Workers: 8})
			require.NoError(t, err)
			assert.Empty(t, failed)
			assert.EqualValues(t, n, calls.Load())
		})
	}
}

func TestRunReturnsFailuresInTheJobsOrderEachWithItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failed, err := pool.Run(within(t, time.Hour), []int{5, 4, 3, 5, 2, 1}, func(_ context.Context, n int) error {
			time.Sleep(time.Duration(n) * time.Second)
			switch n {
			case 1:
				panic(errBroken)
			case 2, 4:
				return nil
			}
			return fmt.Errorf("job %d: %w", n, errBroken)
		}, pool.Config[int]{Workers: 6, MaxAttempts: 2})
		require.Error(t, err)
		require.Equal(t, []int{5, 3, 5, 1}, runFailedJobs(failed))
		assert.EqualError(t, failed[1].Err, "job 3: broken")
		assert.ErrorAs(t, failed[3].Err, new(*pool.PanicError))
	})
}

func TestWhenItsContextEndsRunReturnsEveryJobNotSeenThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := ratetest.NewLog()
		jobs := append([]string{"done", "stubborn", "cut off"}, scenarioJobs("waiting", 20)...)
		failed, err := pool.Run(within(t, time.Second), jobs, func(ctx context.Context, job string) error {
			switch job {
			case "done":
				return nil
			case "stubborn":
				time.Sleep(time.Minute)
				return nil
			}
			return scenarioWork(ctx, time.Hour)
		}, pool.Config[string]{Workers: 2, Capacity: 4})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Minute, clock.Now())
		assert.Equal(t, jobs[2:], runFailedJobs(failed))
		for _, f := range failed {
			assert.ErrorIs(t, f.Err, context.DeadlineExceeded, f.Job)
		}
	})
}

func TestRunStartsNothingWithAnEndedContextOrABadConfig(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		never := func(context.Context, int) error {
			t.Error("a job ran")
			return nil
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		failed, err := pool.Run(ctx, []int{1, 2}, never, pool.Config[int]{Workers: 1})
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, []int{1, 2}, runFailedJobs(failed))

		_, err = pool.Run(t.Context(), []int{1, 2}, never, pool.Config[int]{})
		assert.ErrorIs(t, err, ticker.ErrInvalid)
	})
}
