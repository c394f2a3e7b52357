package queue_test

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
	"github.com/drip/drip/queue"
	"github.com/drip/drip/ticker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var tenASecond = ticker.Per(10, time.Second)

func filled(t *testing.T, r ticker.Rate, capacity int, items ...int) *queue.LeakyBucket[int] {
	b, err := queue.NewLeakyBucket[int](r, capacity)
	require.NoError(t, err)
	t.Cleanup(func() { b.Stop() })
	for _, item := range items {
		require.NoError(t, b.TryPush(item))
	}
	return b
}

func pushInBackground(ctx context.Context, b *queue.LeakyBucket[int], item int) <-chan error {
	result := make(chan error, 1)
	go func() { result <- b.Push(ctx, item) }()
	synctest.Wait()
	return result
}

func TestItemsLeaveInOrderAndEvenlyAfterAStalledReceiver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, log := filled(t, tenASecond, 5, 1, 2, 3, 4), ratetest.NewLog()
		b.Close()
		time.Sleep(2050 * time.Millisecond)
		var got []int
		for item := range b.C() {
			got = append(got, item)
			log.Add()
		}
		assert.Equal(t, []int{1, 2, 3, 4}, got)
		assert.Equal(t, ratetest.Millis(2050, 2150, 2250, 2350), log.Times())
		assert.Equal(t, 2350*time.Millisecond, log.Now(), "C closes with the last item")
	})
}

func TestAnHourDoesNotDrift(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, start := filled(t, ticker.Per(3, time.Second), 1), time.Now()
		for i := range 1 + 10_800 {
			require.NoError(t, b.TryPush(i), "the slot is free as soon as the item is out")
			<-b.C()
		}
		assert.Equal(t, time.Hour, time.Since(start))
	})
}

func TestCapacityIsExact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := filled(t, tenASecond, 2, 1, 2)
		time.Sleep(time.Second)
		require.ErrorIs(t, b.TryPush(3), queue.ErrFull)
		assert.Equal(t, 2, b.Len())
		<-b.C()
		assert.Equal(t, 1, b.Len())
	})
}

func TestPushWaitsForRoomOrItsContextOrClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := filled(t, tenASecond, 1, 1)
		ctx, cancel := context.WithCancel(t.Context())
		cancelled, admitted, refused := pushInBackground(ctx, b, 2), pushInBackground(t.Context(), b, 3), pushInBackground(t.Context(), b, 4)
		cancel()
		require.ErrorIs(t, <-cancelled, context.Canceled)
		assert.Equal(t, 1, <-b.C())
		require.NoError(t, <-admitted)
		b.Close()
		require.ErrorIs(t, <-refused, queue.ErrClosed)
		require.ErrorIs(t, b.TryPush(5), queue.ErrClosed)
		assert.Equal(t, 3, <-b.C())
	})
}

func TestSetRateRetimesTheItemsInside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, start := filled(t, ticker.Per(1, time.Hour), 5, 1, 2), time.Now()
		<-b.C()
		b.Close()
		require.ErrorIs(t, b.SetRate(ticker.Rate{}), ticker.ErrInvalid)
		require.NoError(t, b.SetRate(tenASecond))
		<-b.C()
		assert.Equal(t, 100*time.Millisecond, time.Since(start))
	})
}

func TestStopReturnsWhatIsInside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := filled(t, tenASecond, 5, 1, 2, 3, 4)
		<-b.C()
		synctest.Wait()
		assert.Equal(t, []int{2, 3, 4}, b.Stop())
		assert.Nil(t, b.Stop())
		assert.Zero(t, b.Len())
		assert.ErrorIs(t, b.SetRate(tenASecond), queue.ErrClosed)
		_, open := <-b.C()
		assert.False(t, open)
	})
}

func TestPushRacingStopLosesNothing(t *testing.T) {
	for range 2000 {
		b := filled(t, ticker.Unlimited(), 2)
		var in, out atomic.Int64
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				if b.Push(t.Context(), 1) == nil {
					in.Add(1)
				}
			})
		}
		wg.Go(func() {
			for range b.C() {
				out.Add(1)
			}
		})
		wg.Go(func() { out.Add(int64(len(b.Stop()))) })
		wg.Wait()
		require.Equal(t, in.Load(), out.Load())
	}
}

func TestBadSettingsAreErrors(t *testing.T) {
	_, err := queue.NewLeakyBucket[int](ticker.Rate{}, 1)
	require.ErrorContains(t, err, "invalid rate")
	for _, capacity := range []int{0, -1, 100_000_001, math.MaxInt} {
		_, err = queue.NewLeakyBucket[int](tenASecond, capacity)
		require.ErrorContains(t, err, "invalid capacity")
	}
	_, err = queue.NewLeakyBucket[[60_000]byte](tenASecond, 10_000_000)
	require.ErrorIs(t, err, ticker.ErrInvalid, "600 GB")
	assert.Equal(t, 1, filled(t, tenASecond, 10_000_000, 1).Len())
}
