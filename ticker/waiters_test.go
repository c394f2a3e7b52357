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

func TestAnUnlimitedBucketGrantsMoreThanItsBurst(t *testing.T) {
	bothBuckets(t, ticker.Unlimited(), 1, func(t *testing.T, b bucket) {
		assert.Equal(t, outcome{}, <-waiter(t.Context(), b, 5))
		assert.Equal(t, outcome{}, <-waiter(t.Context(), b, math.MaxInt))
		require.ErrorIs(t, b.WaitN(t.Context(), -1), ticker.ErrInvalid)
		require.NoError(t, b.SetRate(perSecond(1)))
		assert.ErrorIs(t, b.WaitN(t.Context(), 5), ticker.ErrTooLarge)
	})
	everyMeter(t, ticker.Unlimited(), 1, func(t *testing.T, l charger) {
		charge(t, l, 5)(math.MaxInt)
		assert.True(t, l.Allow())
	})
}

func TestHugeWaitsOnAHeldUnlimitedMeterEndWithTheHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(t, ticker.Unlimited(), 1)
		m.Hold(time.Second)
		first, second := waiter(t.Context(), m, math.MaxInt), waiter(t.Context(), m, math.MaxInt)
		assert.Equal(t, time.Second, refused(t, m, math.MaxInt))
		assert.Equal(t, outcome{nil, time.Second}, <-first)
		assert.Equal(t, outcome{nil, time.Second}, <-second)
	})
}

func TestALimitSetDuringAHoldTurnsAwayWhatItCouldNeverGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(t, ticker.Unlimited(), 1)
		m.Hold(time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		huge, larger, small := waiter(ctx, m, math.MaxInt), waiter(ctx, m, math.MaxInt), waiter(ctx, m, 1)
		require.NoError(t, m.SetRate(perSecond(1)))
		require.ErrorIs(t, (<-huge).err, ticker.ErrTooLarge)
		require.ErrorIs(t, (<-larger).err, ticker.ErrTooLarge)
		assert.Equal(t, outcome{nil, time.Second}, <-small)
	})
}
