package ticker_test

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/ticker"
)

func newWindow(t *testing.T, n int, span time.Duration) *ticker.Window {
	w, err := ticker.NewWindow(n, span)
	require.NoError(t, err)
	return w
}

func TestAWindowFreesEachPermitOneSpanLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWindow(t, 10, time.Minute)
		require.NoError(t, w.WaitN(t.Context(), 4))
		time.Sleep(20 * time.Second)
		assert.Equal(t, 6, allowAll(w))
		assert.Equal(t, 40*time.Second, refused(t, w, 4))
		assert.Equal(t, time.Minute, refused(t, w, 5))
		assert.ErrorIs(t, w.WaitN(t.Context(), 11), ticker.ErrTooLarge)

		first, second, third := waiter(t.Context(), w, 5), waiter(t.Context(), w, 1), waiter(t.Context(), w, 10)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute-1)
		defer cancel()
		assert.ErrorIs(t, w.Wait(ctx), context.DeadlineExceeded)
		assert.Equal(t, outcome{nil, time.Minute}, <-first)
		assert.Equal(t, outcome{nil, time.Minute}, <-second)
		assert.Equal(t, outcome{nil, 2 * time.Minute}, <-third)
	})
}

func TestAWindowGrantsExactlyWhatFits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rng, w := rand.New(rand.NewPCG(4, 4)), newWindow(t, 20, time.Second)
		granted := map[time.Time]int{}
		for range 3000 {
			time.Sleep(time.Duration(rng.IntN(8)) * 25 * time.Millisecond)
			used, n := 0, 1+rng.IntN(6)
			for at, count := range granted {
				if time.Since(at) >= time.Second {
					delete(granted, at)
				} else {
					used += count
				}
			}
			_, ok := w.TryN(n)
			require.Equal(t, used+n <= 20, ok)
			if ok {
				granted[time.Now()] += n
			}
		}
	})
}

func TestAdjustingAWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWindow(t, 10, time.Minute)
		require.NoError(t, w.WaitN(t.Context(), 5))
		time.Sleep(30 * time.Second)
		w.Adjust(5)
		w.Adjust(-3)
		assert.Equal(t, 3, allowAll(w))
		time.Sleep(30 * time.Second)
		assert.Equal(t, 2, allowAll(w), "the refund came off the oldest charge")

		for range 20 {
			w.Adjust(math.MaxInt)
		}
		assert.Equal(t, time.Minute, refused(t, w, 1))
		time.Sleep(time.Minute)
		w.Adjust(math.MinInt)
		assert.Equal(t, 10, allowAll(w), "a refund gives no more than was charged")
	})
}
