package ticker_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/ticker"
)

const never = time.Duration(math.MaxInt64)

// refused returns how long TryN says to wait for n permits that it must not grant.
func refused(t *testing.T, l interface {
	TryN(int) (time.Duration, bool)
}, n int,
) time.Duration {
	t.Helper()
	wait, ok := l.TryN(n)
	require.False(t, ok)
	return wait
}

func TestTryNSaysHowLongAndTakesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(t, perSecond(10), 5)
		wait, ok := m.TryN(4)
		assert.True(t, ok && wait == 0)
		assert.Equal(t, 200*time.Millisecond, refused(t, m, 3))
		assert.Equal(t, never, refused(t, m, 6))
		assert.Equal(t, never, refused(t, m, -1))
		assert.Equal(t, 1, allowAll(m))
	})
}

func TestTryNDoesNotPassAWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(t, perSecond(1), 5)
		require.True(t, m.Allow())
		result := waiter(t.Context(), m, 5)
		assert.False(t, m.Allow())
		assert.Equal(t, 2*time.Second, refused(t, m, 1))
		assert.Equal(t, outcome{nil, time.Second}, <-result)
	})
}

func TestAHopelessWaitFailsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(t, perSecond(1), 1)
		require.True(t, m.Allow())
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		first, second := waiter(ctx, m, 1), <-waiter(ctx, m, 1)
		require.ErrorIs(t, second.err, context.DeadlineExceeded)
		assert.Zero(t, second.after)

		m.Adjust(1)
		got := <-first
		require.ErrorIs(t, got.err, context.DeadlineExceeded)
		assert.Zero(t, got.after, "it became hopeless while it waited")
	})
}

func TestAdjustChargesAndRefunds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(t, perSecond(10), 10)
		m.Adjust(30)
		assert.Equal(t, 2100*time.Millisecond, refused(t, m, 1))
		result := waiter(t.Context(), m, 1)
		m.Adjust(-15)
		assert.Equal(t, outcome{nil, 600 * time.Millisecond}, <-result)
		m.Adjust(math.MinInt)
		assert.Equal(t, 10, allowAll(m))
	})
}

func TestSetBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(t, perSecond(1), 5)
		time.Sleep(time.Minute)
		require.NoError(t, m.SetBurst(8))
		assert.Equal(t, 5, allowAll(m), "a larger burst has to be earned")

		large, small := waiter(t.Context(), m, 8), waiter(t.Context(), m, 2)
		require.NoError(t, m.SetBurst(2))
		require.ErrorIs(t, (<-large).err, ticker.ErrTooLarge)
		assert.Equal(t, outcome{nil, 2 * time.Second}, <-small)
		assert.ErrorIs(t, m.SetBurst(0), ticker.ErrInvalid)
	})
}

func TestAllowDoesNotAllocate(t *testing.T) {
	for _, r := range []ticker.Rate{perSecond(1), perSecond(1e9)} {
		m := newMeter(t, r, 1)
		assert.Zero(t, testing.AllocsPerRun(1000, func() { m.Allow() }))
	}
}
