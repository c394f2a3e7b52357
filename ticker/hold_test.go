package ticker_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/ticker"
)

func TestAHoldGrantsNothingAndThenResumesAtTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(t, perSecond(10), 5)
		require.True(t, m.Allow())
		m.Hold(time.Minute)
		m.Hold(time.Second)
		m.Hold(-time.Hour)
		assert.False(t, m.Allow())
		first, second := waiter(t.Context(), m, 1), waiter(t.Context(), m, 2)
		assert.Equal(t, outcome{nil, time.Minute}, <-first)
		assert.Equal(t, outcome{nil, time.Minute + 200*time.Millisecond}, <-second)
	})
}

func TestAHoldOfNoTimeKeepsTheBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(t, perSecond(10), 5)
		m.Hold(0)
		assert.Equal(t, 5, allowAll(m))
	})
}

func TestAHoldRetimesWaitersAndFailsThoseWhoCannotOutlastIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(t, perSecond(1), 1)
		require.True(t, m.Allow())
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		hasty, patient := waiter(ctx, m, 1), waiter(t.Context(), m, 1)
		m.Hold(time.Minute)
		got := <-hasty
		require.ErrorIs(t, got.err, context.DeadlineExceeded)
		assert.Zero(t, got.after)
		assert.Equal(t, outcome{nil, time.Minute}, <-patient)
	})
}

func TestNoChangeDuringAHoldEndsItOrSavesUpABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(t, perSecond(10), 50)
		settle := charge(t, m, 40)
		m.Hold(time.Minute)
		settle(0)
		m.Adjust(-50)
		require.NoError(t, m.SetRate(ticker.Unlimited()))
		assert.Equal(t, time.Minute, refused(t, m, 1))
		require.NoError(t, m.SetRate(perSecond(10)))
		require.NoError(t, m.SetBurst(100))
		time.Sleep(time.Minute)
		assert.Equal(t, 1, allowAll(m))
	})
}

func TestAnEndlessHoldDoesNotOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(t, perSecond(10), 5)
		time.Sleep(time.Second)
		m.Hold(never)
		assert.Equal(t, never, refused(t, m, 2))
	})
}

func TestRemaining(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(t, perSecond(1), 5)
		expect := func(n int, full time.Duration, why string) {
			t.Helper()
			gotN, gotFull := m.Remaining()
			assert.Equal(t, n, gotN, why)
			assert.Equal(t, full, gotFull, why)
		}
		expect(5, 0, "new")
		for range 3 {
			require.True(t, m.Allow())
		}
		time.Sleep(500 * time.Millisecond)
		expect(2, 2500*time.Millisecond, "half a permit is not free")
		result := waiter(t.Context(), m, 4)
		expect(0, 6500*time.Millisecond, "a waiter comes first")
		<-result
		m.Adjust(2)
		expect(0, 7*time.Second, "in debt")
		time.Sleep(time.Hour)
		expect(5, 0, "after a lull")
		m.Hold(time.Minute)
		expect(0, 64*time.Second, "held")
		time.Sleep(time.Minute)
		require.NoError(t, m.SetRate(ticker.Unlimited()))
		expect(5, 0, "unlimited")
	})
}
