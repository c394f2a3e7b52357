package ticker_test

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/ticker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ms = ratetest.Millis

func perSecond(n int) ticker.Rate { return ticker.Per(n, time.Second) }

// A bucket is what TokenBucket and Meter have in common. The tests in this file hold for both.
type bucket interface {
	ticker.Limiter
	Allow() bool
	Wait(context.Context) error
	SetRate(ticker.Rate) error
}

func newTokenBucket(t *testing.T, r ticker.Rate, burst int) *ticker.TokenBucket {
	b, err := ticker.NewTokenBucket(r, burst)
	require.NoError(t, err)
	t.Cleanup(b.Stop)
	return b
}

func newMeter(t *testing.T, r ticker.Rate, burst int) *ticker.Meter {
	m, err := ticker.NewMeter(r, burst)
	require.NoError(t, err)
	return m
}

func bothBuckets(t *testing.T, r ticker.Rate, burst int, test func(*testing.T, bucket)) {
	t.Run("TokenBucket", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newTokenBucket(t, r, burst)) })
	})
	t.Run("Meter", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newMeter(t, r, burst)) })
	})
}

func allowAll(l interface{ Allow() bool }) (n int) {
	for l.Allow() {
		n++
	}
	return n
}

type outcome struct {
	err   error
	after time.Duration
}

// waiter starts a WaitN, lets it block, and returns where its outcome will be.
func waiter(ctx context.Context, l ticker.Limiter, n int) <-chan outcome {
	result, start := make(chan outcome, 1), time.Now()
	go func() {
		err := l.WaitN(ctx, n)
		result <- outcome{err, time.Since(start)}
	}()
	synctest.Wait()
	return result
}

func TestFractionsOfATokenAreKept(t *testing.T) {
	bothBuckets(t, perSecond(1), 5, func(t *testing.T, b bucket) {
		for i := range 10 {
			assert.Equal(t, i < 9, b.Allow(), "request %d", i)
			time.Sleep(500 * time.Millisecond)
		}
	})
}

func TestAnHourDoesNotDrift(t *testing.T) {
	for r, want := range map[ticker.Rate]int{perSecond(3): 10_800, ticker.Per(7, 3*time.Second): 8_400} {
		bothBuckets(t, r, 1, func(t *testing.T, b bucket) {
			start := time.Now()
			for range 1 + want {
				require.NoError(t, b.Wait(t.Context()))
			}
			assert.Equal(t, time.Hour, time.Since(start))
		})
	}
}

func TestIdlenessEarnsTheBurstAndNoMore(t *testing.T) {
	for _, r := range []ticker.Rate{perSecond(10), perSecond(100_000), perSecond(1e9)} {
		bothBuckets(t, r, 7, func(t *testing.T, b bucket) {
			assert.Equal(t, 7, allowAll(b))
			time.Sleep(365 * day)
			assert.Equal(t, 7, allowAll(b))
		})
	}
}

func TestAFasterRateRetimesWaiters(t *testing.T) {
	bothBuckets(t, ticker.Per(1, time.Hour), 1, func(t *testing.T, b bucket) {
		require.True(t, b.Allow())
		first, second := waiter(t.Context(), b, 1), waiter(t.Context(), b, 1)
		require.NoError(t, b.SetRate(perSecond(100)))
		assert.Equal(t, outcome{nil, 10 * time.Millisecond}, <-first)
		assert.Equal(t, outcome{nil, 20 * time.Millisecond}, <-second)
	})
}

func TestASlowerRateKeepsTheFractionEarned(t *testing.T) {
	bothBuckets(t, perSecond(1), 1, func(t *testing.T, b bucket) {
		require.True(t, b.Allow())
		result := waiter(t.Context(), b, 1)
		time.Sleep(500 * time.Millisecond)
		require.NoError(t, b.SetRate(ticker.Per(1, 10*time.Second)))
		assert.Equal(t, outcome{nil, 5500 * time.Millisecond}, <-result)
	})
}

func TestSettingTheSameRateChangesNothing(t *testing.T) {
	bothBuckets(t, perSecond(10), 1, func(t *testing.T, b bucket) {
		granted := allowAll(b)
		for range 2000 {
			time.Sleep(time.Millisecond)
			require.NoError(t, b.SetRate(perSecond(10)))
			granted += allowAll(b)
		}
		assert.Equal(t, 21, granted)
	})
}

func TestUnlimitedNeverWaitsAndCanBeLimitedLater(t *testing.T) {
	bothBuckets(t, ticker.Unlimited(), 3, func(t *testing.T, b bucket) {
		for range 5000 {
			require.True(t, b.Allow())
		}
		synctest.Wait()
		require.NoError(t, b.SetRate(perSecond(1)))
		assert.Equal(t, 3, allowAll(b))
	})
}

func TestADeadlineThatComesFirstSpendsNothing(t *testing.T) {
	bothBuckets(t, perSecond(1), 5, func(t *testing.T, b bucket) {
		start := time.Now()
		require.NoError(t, b.WaitN(t.Context(), 2))
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, b.WaitN(ctx, 5), context.DeadlineExceeded)
		require.NoError(t, b.WaitN(t.Context(), 5))
		assert.Equal(t, 2*time.Second, time.Since(start))
	})
}

func TestAnEndedContextTakesNothing(t *testing.T) {
	bothBuckets(t, perSecond(1), 2, func(t *testing.T, b bucket) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, b.Wait(ctx), context.Canceled)
		assert.Equal(t, 2, allowAll(b))
	})
}

func TestWaitersAreServedInOrderAndThoseWhoLeaveDelayNobody(t *testing.T) {
	bothBuckets(t, perSecond(1), 3, func(t *testing.T, b bucket) {
		require.Equal(t, 3, allowAll(b))
		ctx, cancel := context.WithCancel(t.Context())
		head, large, middle, small := waiter(ctx, b, 2), waiter(t.Context(), b, 3), waiter(ctx, b, 3), waiter(t.Context(), b, 1)
		time.Sleep(1500 * time.Millisecond)
		cancel()
		require.ErrorIs(t, (<-head).err, context.Canceled)
		require.ErrorIs(t, (<-middle).err, context.Canceled)
		assert.Equal(t, outcome{nil, 3 * time.Second}, <-large)
		assert.Equal(t, outcome{nil, 4 * time.Second}, <-small)
	})
}

func TestImpossibleRequestsFailAtOnce(t *testing.T) {
	bothBuckets(t, perSecond(1), 5, func(t *testing.T, b bucket) {
		require.ErrorIs(t, b.WaitN(t.Context(), 6), ticker.ErrTooLarge)
		require.ErrorIs(t, b.WaitN(t.Context(), -1), ticker.ErrInvalid)
		require.ErrorIs(t, b.SetRate(ticker.Rate{}), ticker.ErrInvalid)
		assert.Equal(t, 5, allowAll(b))
		assert.Equal(t, outcome{}, <-waiter(t.Context(), b, 0))
	})
}

func TestBadSettingsAreErrors(t *testing.T) {
	for _, r := range []ticker.Rate{{}, perSecond(0), perSecond(-1), ticker.Per(1, 0), ticker.Per(-1, -time.Second)} {
		_, err := ticker.NewTokenBucket(r, 1)
		require.ErrorIs(t, err, ticker.ErrInvalid)
		_, err = ticker.NewMeter(r, 1)
		require.ErrorContains(t, err, "invalid rate")
	}
	for _, burst := range []int{0, -1, 1<<22 + 1, math.MaxInt} {
		_, err := ticker.NewTokenBucket(perSecond(1), burst)
		require.ErrorContains(t, err, "want 1 to 4194304")
	}
	_, err := ticker.NewMeter(perSecond(1), 0)
	require.ErrorContains(t, err, "invalid burst: got 0")
	_, err = ticker.NewWindow(0, time.Second)
	require.ErrorContains(t, err, "invalid window size")
	_, err = ticker.NewWindow(1, 0)
	require.ErrorContains(t, err, "invalid window span")
}

// This one needs the real clock, whose readings go stale while a goroutine waits for a core.
func TestConcurrentAllowKeepsToTheLimit(t *testing.T) {
	const rate, burst = 50_000, 10
	for _, newBucket := range []func() bucket{
		func() bucket { return newTokenBucket(t, perSecond(rate), burst) },
		func() bucket { return newMeter(t, perSecond(rate), burst) },
	} {
		var granted atomic.Int64
		var wg sync.WaitGroup
		start, b := time.Now(), newBucket()
		for range 64 {
			wg.Go(func() {
				for range 2000 {
					if b.Allow() {
						granted.Add(1)
					}
				}
			})
		}
		wg.Wait()
		assert.LessOrEqual(t, float64(granted.Load()), burst+rate*time.Since(start).Seconds())
		assert.GreaterOrEqual(t, granted.Load(), int64(burst))
	}
}
