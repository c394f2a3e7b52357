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

	"github.com/drip/drip/ticker"
)

var _ ticker.Charger = (*ticker.Calendar)(nil)

// newDaily returns a calendar of n a day, and a function that moves its wall clock
// without moving any timer. A synctest bubble begins at midnight UTC.
func newDaily(t *testing.T, n int) (c *ticker.Calendar, jump func(time.Duration)) {
	var skew atomic.Int64
	c, err := ticker.NewCalendarOn(n, ticker.Daily(time.UTC), func() time.Time {
		return time.Now().Round(0).Add(time.Duration(skew.Load()))
	})
	require.NoError(t, err)
	return c, func(d time.Duration) { skew.Add(int64(d)) }
}

func TestACalendarStartsAgainAtEachResetAndSavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := newDaily(t, 10)
		time.Sleep(day - 1)
		assert.Equal(t, 10, allowAll(c))
		assert.Equal(t, time.Duration(1), refused(t, c, 10))
		time.Sleep(time.Nanosecond)
		assert.True(t, c.Allow())
		time.Sleep(3 * day)
		assert.Equal(t, 10, allowAll(c))
	})
}

func TestACalendarKeepsDaylightSaving(t *testing.T) {
	for _, c := range []struct {
		name, zone, begins string
		length             time.Duration
	}{
		{"the clocks go forward", "America/Los_Angeles", "2026-03-08T00:00:00-08:00", 23 * time.Hour},
		{"the clocks go back", "America/Los_Angeles", "2026-11-01T00:00:00-07:00", 25 * time.Hour},
		{"the eve of a day with no midnight", "America/Santiago", "2024-09-07T00:00:00-04:00", 24 * time.Hour},
		{"a day with no midnight", "America/Santiago", "2024-09-08T01:00:00-03:00", 23 * time.Hour},
		{"a day with two midnights", "America/Havana", "2024-11-03T00:00:00-04:00", 25 * time.Hour},
	} {
		begins, err := time.Parse(time.RFC3339, c.begins)
		require.NoError(t, err)
		synctest.Test(t, func(t *testing.T) {
			calendar, err := ticker.NewCalendar(1, ticker.Daily(zone(t, c.zone)))
			require.NoError(t, err)
			time.Sleep(time.Until(begins) - 1)
			require.True(t, calendar.Allow())
			assert.Equal(t, outcome{nil, 1}, <-waiter(t.Context(), calendar, 1), c.name)
			assert.Equal(t, outcome{nil, c.length}, <-waiter(t.Context(), calendar, 1), c.name)
		})
	}
}

func TestACalendarServesItsLineInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := newDaily(t, 10)
		n, full := c.Remaining()
		assert.Equal(t, []any{10, time.Duration(0)}, []any{n, full})
		require.NoError(t, c.WaitN(t.Context(), 6))
		n, full = c.Remaining()
		assert.Equal(t, []any{4, day}, []any{n, full})

		first, second, third := waiter(t.Context(), c, 9), waiter(t.Context(), c, 1), waiter(t.Context(), c, 10)
		assert.False(t, c.Allow())
		assert.NoError(t, c.WaitN(t.Context(), 0))
		assert.Equal(t, 3*day, refused(t, c, 1))
		n, full = c.Remaining()
		assert.Equal(t, []any{0, 3 * day}, []any{n, full})

		ctx, cancel := context.WithTimeout(t.Context(), 3*day-1)
		defer cancel()
		late := <-waiter(ctx, c, 1)
		assert.ErrorIs(t, late.err, context.DeadlineExceeded)
		assert.Zero(t, late.after)

		assert.Equal(t, outcome{nil, day}, <-first)
		assert.Equal(t, outcome{nil, day}, <-second)
		assert.Equal(t, outcome{nil, 2 * day}, <-third)
	})
}

func TestLeavingACalendarsLineLetsTheNextIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := newDaily(t, 10)
		require.NoError(t, c.WaitN(t.Context(), 6))
		ctx, cancel := context.WithCancel(t.Context())
		first, second, third := waiter(ctx, c, 5), waiter(t.Context(), c, 4), waiter(t.Context(), c, 1)
		time.Sleep(time.Second)
		cancel()
		assert.Equal(t, outcome{context.Canceled, time.Second}, <-first)
		assert.Equal(t, outcome{nil, time.Second}, <-second)
		assert.Equal(t, outcome{nil, day}, <-third)
		assert.ErrorIs(t, c.Wait(ctx), context.Canceled)
		assert.Equal(t, 9, allowAll(c))
	})
}

func TestSettlingCorrectsOnlyItsOwnPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := newDaily(t, 10)
		charge := func(n int) func(int) {
			settle, err := c.Charge(t.Context(), n)
			require.NoError(t, err)
			return settle
		}
		refund, lateRefund, lateDebt, debt := charge(5), charge(3), charge(1), charge(1)
		next := waiter(t.Context(), c, 3)
		time.Sleep(time.Second)
		refund(1)
		refund(0)
		assert.Equal(t, outcome{nil, time.Second}, <-next)
		n, _ := c.Remaining()
		assert.Equal(t, 1, n)
		debt(math.MaxInt)
		assert.False(t, c.Allow())

		time.Sleep(day)
		require.NoError(t, c.WaitN(t.Context(), 4))
		lateRefund(0)
		lateDebt(3)
		assert.Equal(t, 6, allowAll(c))
	})
}

func TestChargeUntilNamesTheResetOfThoseVeryPermits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := newDaily(t, 1)
		start := time.Now()
		for days := range 3 {
			_, expires, err := c.ChargeUntil(t.Context(), 1)
			require.NoError(t, err)
			assert.Equal(t, time.Duration(days+1)*day, expires.Sub(start))
		}
	})
}

func TestACalendarCountsTimeSpentSuspended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, jump := newDaily(t, 2)
		allowAll(c)
		next := waiter(t.Context(), c, 1)
		jump(5 * day)
		assert.Equal(t, outcome{nil, time.Minute}, <-next)
		assert.Equal(t, 1, allowAll(c))
	})
}

func TestSettingTheClockBackDoesNotRepeatAReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, jump := newDaily(t, 2)
		time.Sleep(day + time.Second)
		assert.Equal(t, 2, allowAll(c))
		next := waiter(t.Context(), c, 1)
		jump(-time.Hour)
		assert.Equal(t, outcome{nil, day + time.Hour - time.Second}, <-next)
	})
}

func TestAClockThatWasYearsAheadDoesNotStopACalendar(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, jump := newDaily(t, 2)
		jump(1000 * day)
		assert.Equal(t, 2, allowAll(c))
		jump(-1000 * day)
		assert.Equal(t, outcome{nil, 2 * day}, <-waiter(t.Context(), c, 2))
		assert.Equal(t, day, refused(t, c, 1))
	})
}

func TestACalendarRefusesBadInput(t *testing.T) {
	for field, build := range map[string]func() (*ticker.Calendar, error){
		"calendar size":  func() (*ticker.Calendar, error) { return ticker.NewCalendar(0, ticker.Daily(time.UTC)) },
		"reset: got nil": func() (*ticker.Calendar, error) { return ticker.NewCalendar(1, ticker.Monthly(nil)) },
		"a time after":   func() (*ticker.Calendar, error) { return ticker.NewCalendar(1, time.Time.UTC) },
	} {
		_, err := build()
		assert.ErrorIs(t, err, ticker.ErrInvalid)
		assert.ErrorContains(t, err, field)
	}
	c, _ := newDaily(t, 10)
	assert.ErrorIs(t, c.WaitN(t.Context(), 11), ticker.ErrTooLarge)
	assert.ErrorIs(t, c.WaitN(t.Context(), -1), ticker.ErrInvalid)
	assert.Equal(t, never, refused(t, c, 11))
	assert.Equal(t, never, refused(t, c, -1))
}

func TestAResetThatRunsOutEndsEveryWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		last := time.Now().Add(time.Hour)
		c, err := ticker.NewCalendar(1, func(time.Time) time.Time { return last })
		require.NoError(t, err)
		require.True(t, c.Allow())
		for _, w := range []<-chan outcome{waiter(t.Context(), c, 1), waiter(t.Context(), c, 1)} {
			got := <-w
			assert.ErrorIs(t, got.err, ticker.ErrInvalid)
			assert.Equal(t, time.Hour, got.after)
		}
		assert.False(t, c.Allow())
		assert.Equal(t, never, refused(t, c, 1))
	})
}

func TestAResetMayBeSlowOrPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		c, err := ticker.NewCalendar(1, func(after time.Time) time.Time {
			switch calls.Add(1) {
			case 2:
				panic("no schedule")
			case 3:
				time.Sleep(time.Hour)
			}
			return ticker.Daily(time.UTC)(after)
		})
		require.NoError(t, err)
		require.True(t, c.Allow())
		assert.Panics(t, func() { _ = c.Wait(t.Context()) })

		slow := waiter(t.Context(), c, 1)
		assert.Equal(t, 1, allowAll(c))
		assert.Equal(t, outcome{nil, day}, <-slow)
	})
}

func TestCancelsThatRaceAResetWasteNoPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := newDaily(t, 20)
		allowAll(c)
		for range 20 {
			var granted atomic.Int32
			var callers sync.WaitGroup
			for range 10 {
				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(day, cancel)
				callers.Go(func() {
					if c.Wait(ctx) == nil {
						granted.Add(1)
					}
				})
			}
			callers.Wait()
			require.Equal(t, 20, int(granted.Load())+allowAll(c))
		}
	})
}
