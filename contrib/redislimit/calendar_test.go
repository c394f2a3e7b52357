package redislimit_test

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"
	"weak"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/ticker"
)

// noon is a time for Redis's clock. That of the processes, in a world, says it is the year 2000.
var (
	noon     = time.Date(2110, 6, 1, 12, 0, 0, 0, time.UTC)
	dailyUTC = ticker.Daily(time.UTC)
)

func newCalendar(t *testing.T, client redis.UniversalClient, key string, n int, reset ticker.Reset) *redislimit.Calendar {
	c, err := redislimit.NewCalendar(client, key, n, reset)
	require.NoError(t, err)
	return c
}

// calendar returns a new process's handle on a daily calendar.
func (w *world) calendar(n int) *redislimit.Calendar {
	return newCalendar(w.t, w.client(0), key, n, dailyUTC)
}

// drain takes what is left of c, and returns how much that was.
func drain(t *testing.T, c *redislimit.Calendar) (n int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for ; ; n++ {
		if err := c.Wait(ctx); err != nil {
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.NoError(t, ctx.Err(), "it fails at once")
			return n
		}
	}
}

func TestACalendarRefusesBadArgumentsByName(t *testing.T) {
	client := &redis.Client{}
	refused := func(want string) func(*redislimit.Calendar, error) {
		return func(_ *redislimit.Calendar, err error) {
			require.ErrorIs(t, err, ticker.ErrInvalid)
			assert.ErrorContains(t, err, want)
		}
	}
	refused("client")(redislimit.NewCalendar(nil, key, 1, dailyUTC))
	refused("key")(redislimit.NewCalendar(client, "", 1, dailyUTC))
	refused("size: got 0")(redislimit.NewCalendar(client, key, 0, dailyUTC))
	refused("reset: got nil")(redislimit.NewCalendar(client, key, 1, ticker.Daily(nil)))
	refused("a time after")(redislimit.NewCalendar(client, key, 1, func(t time.Time) time.Time { return t }))

	c := newCalendar(t, client, key, 5, dailyUTC)
	assert.ErrorIs(t, c.WaitN(t.Context(), 6), ticker.ErrTooLarge)
	assert.ErrorIs(t, c.WaitN(t.Context(), -1), ticker.ErrInvalid)
	assert.NoError(t, c.WaitN(t.Context(), 0))
}

func TestAResetThatGoesBadFailsTheWait(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		for want, bad := range map[string]ticker.Reset{
			"a time after": func(time.Time) time.Time { return time.Time{} },
			"no schedule":  func(time.Time) time.Time { panic("no schedule") },
		} {
			err := newCalendar(t, w.client(0), key, 1, func(after time.Time) time.Time {
				if after.Year() > 2000 {
					return bad(after)
				}
				return dailyUTC(after)
			}).Wait(t.Context())
			require.ErrorIs(t, err, ticker.ErrInvalid)
			assert.ErrorContains(t, err, want)
		}
	})
}

func TestACalendarResetsAsEachDayBeginsByRedissClock(t *testing.T) {
	run := inBubble(t)
	for name, tt := range map[string]struct {
		zone, from string
		hours      []float64 // from one reset to the next
	}{
		"clocks go forward":    {"America/Los_Angeles", "2110-03-08 12:00", []float64{12, 23, 24}},
		"clocks go back":       {"America/Los_Angeles", "2110-11-01 12:00", []float64{12, 25, 24}},
		"there is no midnight": {"America/Santiago", "2110-09-06 12:00", []float64{12, 23, 24}},
		"an hour is repeated":  {"America/Santiago", "2110-04-05 12:00", []float64{13, 24}},
		"an odd offset":        {"Asia/Kathmandu", "2110-01-01 23:45", []float64{0.25, 24}},
	} {
		t.Run(name, func(t *testing.T) {
			loc, err := time.LoadLocation(tt.zone)
			require.NoError(t, err)
			from, err := time.ParseInLocation("2006-01-02 15:04", tt.from, loc)
			require.NoError(t, err)
			run(t, func(t *testing.T, w *world) {
				w.setTime(from)
				a, b := newCalendar(t, w.client(0), key, 3, ticker.Daily(loc)), newCalendar(t, w.client(0), key, 3, ticker.Daily(loc))
				require.NoError(t, a.Wait(t.Context()))
				for _, hours := range tt.hours {
					_, expires, err := b.ChargeUntil(t.Context(), 1)
					require.NoError(t, err)
					assert.Equal(t, hours, time.Until(expires).Hours())
					assert.Equal(t, 1, drain(t, a))
					time.Sleep(time.Until(expires) - 2*time.Minute)
					assert.Equal(t, 2*time.Minute, took(func() { require.NoError(t, a.Wait(t.Context())) }))
				}
			})
		})
	}
}

func TestAProcessWhoseClockIsAheadOfRedissGetsNothingEarly(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		time.Sleep(time.Until(noon.Add(13 * time.Hour))) // past midnight
		w.setTime(noon)
		c := w.calendar(2)
		assert.Equal(t, 2, drain(t, c))
		time.Sleep(11 * time.Hour)
		assert.Equal(t, time.Hour, took(func() { require.NoError(t, c.Wait(t.Context())) }))
		assert.Less(t, w.calls.Load(), int64(360+30), "it asks every ten seconds")
	})
}

func TestWhatIsLeftOfACalendarOfTen(t *testing.T) {
	run := inBubble(t)
	const day = 24 * time.Hour
	for name, tt := range map[string]struct {
		act  func(t *testing.T, w *world, c *redislimit.Calendar)
		want int
	}{
		"a refund":    {func(t *testing.T, _ *world, c *redislimit.Calendar) { mustCharge(t, c, 6)(1) }, 9},
		"a debt":      {func(t *testing.T, _ *world, c *redislimit.Calendar) { mustCharge(t, c, 1)(8) }, 2},
		"no estimate": {func(t *testing.T, _ *world, c *redislimit.Calendar) { mustCharge(t, c, 0)(3) }, 7},
		"only the first settle counts": {func(t *testing.T, _ *world, c *redislimit.Calendar) {
			settle := mustCharge(t, c, 6)
			settle(-1)
			settle(0)
		}, 4},
		"a debt does not carry over": {func(t *testing.T, _ *world, c *redislimit.Calendar) {
			mustCharge(t, c, 1)(1000)
			time.Sleep(day)
		}, 10},
		"a late settle changes nothing": {func(t *testing.T, _ *world, c *redislimit.Calendar) {
			refund, debt := mustCharge(t, c, 6), mustCharge(t, c, 1)
			time.Sleep(day)
			debt(3)
			mustCharge(t, c, 7)
			refund(0)
		}, 3},
		"another size has used it": {func(t *testing.T, w *world, _ *redislimit.Calendar) { mustCharge(t, w.calendar(4), 4) }, 6},
		"a caller leaves during its call": {func(t *testing.T, w *world, c *redislimit.Calendar) {
			mustCharge(t, c, 1)
			ctx, cancel := context.WithTimeout(t.Context(), 5*ms)
			defer cancel()
			require.ErrorIs(t, newCalendar(t, w.client(20*ms), key, 10, dailyUTC).WaitN(ctx, 5), context.DeadlineExceeded)
			time.Sleep(time.Second)
		}, 9},
		"a debt from an outage": {func(t *testing.T, w *world, _ *redislimit.Calendar) {
			client := w.client(0)
			c := newCalendar(t, client, key, 10, dailyUTC)
			settle := mustCharge(t, c, 1)
			client.cutOff.Store(true)
			settle(4)
			require.ErrorIs(t, c.Wait(t.Context()), redislimit.ErrUnavailable)
			time.Sleep(time.Minute)
			client.cutOff.Store(false)
			time.Sleep(time.Second)
		}, 6},
		"the clock is set back over a reset, and passes it again": {func(t *testing.T, w *world, c *redislimit.Calendar) {
			mustCharge(t, c, 4)
			w.setTime(noon.Add(-13 * time.Hour))
			mustCharge(t, c, 1)
			time.Sleep(2 * time.Hour)
		}, 5},
		"the clock was years ahead": {func(t *testing.T, w *world, c *redislimit.Calendar) {
			w.setTime(noon.AddDate(5, 0, 0))
			mustCharge(t, c, 10)
			w.setTime(noon)
			require.Zero(t, drain(t, c))
			time.Sleep(2 * day)
		}, 10},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				w.setTime(noon)
				tt.act(t, w, w.calendar(10))
				assert.Equal(t, tt.want, drain(t, w.calendar(10)))
			})
		})
	}
}

func TestAPermitWhoseReplyComesAfterTheResetIsTakenAgain(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.setTime(noon)
		c := newCalendar(t, w.client(200*ms), key, 3, dailyUTC)
		mustCharge(t, c, 1)
		w.setTime(noon.Add(12*time.Hour - 150*ms))
		_, expires, err := c.ChargeUntil(t.Context(), 1)
		require.NoError(t, err)
		assert.Equal(t, 24*time.Hour, time.Until(expires).Round(time.Minute))
		assert.Equal(t, 2, drain(t, c))
	})
}

func TestACalendarsWaitersAreServedInOrderAndHearOfRefunds(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.setTime(noon)
		settle, c, order := mustCharge(t, w.calendar(10), 9), w.calendar(10), make(chan int, 3)
		ctx, leave := context.WithCancel(t.Context())
		go func() { assert.ErrorIs(t, c.WaitN(ctx, 10), context.Canceled) }()
		synctest.Wait()
		for _, n := range []int{5, 1} {
			go func() {
				assert.NoError(t, c.WaitN(t.Context(), n))
				order <- n
			}()
			synctest.Wait()
		}
		leave()
		time.Sleep(time.Minute)
		assert.Empty(t, order)
		settle(5)
		assert.LessOrEqual(t, took(func() { assert.Equal(t, 5, <-order) }), 10*time.Second)
		w.setTime(noon.Add(12*time.Hour - time.Minute))
		assert.Equal(t, 1, <-order)
		assert.Equal(t, 9, drain(t, c))
	})
}

func TestCalendarsThatAreMadeForEachUseShareTheirCalls(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.setTime(noon)
		clients := []distant{w.client(20 * ms), w.client(2 * ms)}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var granted atomic.Int64
		require.ErrorIs(t, crowd(3000, func(i int) error {
			err := newCalendar(t, clients[i%2], key, 2500, dailyUTC).Wait(ctx)
			if err == nil {
				granted.Add(1)
			}
			return err
		}), context.DeadlineExceeded)
		assert.NoError(t, ctx.Err())
		assert.EqualValues(t, 2500, granted.Load())
		assert.Less(t, w.calls.Load(), int64(40))
	})
}

func TestAClientIsLetGoWithItsLastCalendar(t *testing.T) {
	client := func() weak.Pointer[redis.Client] {
		client := &redis.Client{}
		newCalendar(t, client, key, 1, dailyUTC)
		return weak.Make(client)
	}()
	eventually(t, "it is collected", func() bool {
		runtime.GC()
		return client.Value() == nil
	})
}

func TestACalendarCallWhoseReplyIsLostCountsOnce(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 2*ms)
	c := newCalendar(t, n.client(), key, 10, func(after time.Time) time.Time { return after.Add(time.Hour) })
	mustCharge(t, c, 1)
	n.LoseNextReply()
	settle := mustCharge(t, c, 4)
	n.LoseNextReply()
	settle(3)
	assert.Equal(t, 6, drain(t, c))
	assert.InDelta(t, time.Hour, n.admin.PTTL(t.Context(), key).Val(), slack)
}

func TestEachKindOfKeyIsRefusedByTheOthers(t *testing.T) {
	t.Parallel()
	client := newNetwork(t, 0).client()
	kinds := []func(name string) error{
		func(name string) error {
			return newKeyed(t, client, always(hourly, 5)).For(name).WaitN(t.Context(), 1)
		},
		func(name string) error { return newCalendar(t, client, "quota:"+name, 5, dailyUTC).Wait(t.Context()) },
		func(name string) error {
			slots, err := redislimit.NewSlots(client, "quota:", sized(5))
			require.NoError(t, err)
			_, release, err := slots.Acquire(t.Context(), name, 1)
			if err == nil {
				release()
			}
			return err
		},
	}
	for i, owner := range kinds {
		name := fmt.Sprint(i)
		require.NoError(t, owner(name))
		for j, other := range kinds {
			if j != i {
				assert.ErrorIs(t, other(name), ticker.ErrInvalid)
			}
		}
		assert.NoError(t, owner(name))
	}
}
