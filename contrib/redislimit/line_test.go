package redislimit_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/ticker"
)

func TestProcessesTakeFairTurnsAndCallsDoNotGrowWithPermits(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const rate, span = 10_000, 2 * time.Second
		all := ratetest.NewLog()
		var (
			callers []func(context.Context)
			shares  []*ratetest.Log
			longest time.Duration
		)
		for _, waiters := range []int{1, 16, 16, 500} {
			share := ratetest.NewLog()
			shares = append(shares, share)
			callers = append(callers, slices.Repeat([]func(context.Context){taking(w.limiter(ms, perSecond(rate), 1), all, share)}, waiters)...)
		}
		seldom := taking(w.limiter(ms, perSecond(rate), 1), all)
		during(span, append(callers, func(ctx context.Context) {
			longest = max(longest, took(func() { seldom(ctx) }))
			time.Sleep(100 * ms)
		})...)

		got := float64(len(all.Times()))
		assert.Greater(t, got, 0.99*rate*span.Seconds())
		assert.NoError(t, ratetest.Check(all.Times(), rate, 1))
		assert.Less(t, float64(w.calls.Load())/got, 0.02)
		for _, share := range shares {
			assert.InDelta(t, 0.25, float64(len(share.Times()))/got, 0.04)
		}
		assert.LessOrEqual(t, longest, 51*ms, "the turn under way, and one for each of the others")
	})
}

func TestOneCallerAtATimeGetsTheRateFromADistantRedis(t *testing.T) {
	run := inBubble(t)
	for _, tt := range []struct {
		rate, burst     int
		roundTrip, span time.Duration
	}{
		{5000, 1, 2 * ms, 3 * time.Second},
		{5000, 100, 2 * ms, time.Second},
		{300, 1, 2 * ms, time.Second},
		{150, 1, 6 * ms, 2 * time.Second},
		{100, 1, 20 * ms, 10 * time.Second},
	} {
		t.Run(fmt.Sprint(tt), func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				log := ratetest.NewLog()
				during(tt.span, taking(w.limiter(tt.roundTrip, perSecond(tt.rate), tt.burst), log))
				assert.GreaterOrEqual(t, float64(len(log.Times())), 0.99*float64(tt.rate)*tt.span.Seconds())
				assert.NoError(t, ratetest.Check(log.Times(), float64(tt.rate), tt.burst))
			})
		})
	}
}

func TestALoneCallerAtALowRateCostsOneCallAPermitAndReservesNothingAhead(t *testing.T) {
	run := inBubble(t)
	for name, tt := range map[string]struct {
		rate  int
		pause time.Duration
	}{
		"a low limit":          {rate: 100},
		"a very low limit":     {rate: 1},
		"a caller that pauses": {rate: 10_000, pause: 5 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				l := w.limiter(2*ms, perSecond(tt.rate), 1)
				for range 50 {
					time.Sleep(tt.pause)
					require.NoError(t, l.Wait(t.Context()))
				}
				assert.LessOrEqual(t, waitFor(t, w.limiter(0, perSecond(tt.rate), 1), 1), time.Second/time.Duration(tt.rate))
				time.Sleep(time.Minute)
				assert.EqualValues(t, 50+1, w.calls.Load())
			})
		})
	}
}

func TestWhatWasReservedAheadIsFreeSoonAfterDemandEnds(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		l, other := w.limiter(2*ms, perSecond(5000), 1), w.limiter(0, perSecond(5000), 1)
		for range 1000 {
			require.NoError(t, l.Wait(t.Context()))
		}
		wait := waitFor(t, other, 1)
		assert.Greater(t, wait, ms)
		assert.LessOrEqual(t, wait, 20*ms, "two turns")
		time.Sleep(20 * ms)
		assert.Zero(t, waitFor(t, other, 1))
	})
}

func TestACallerThatDoesNotKeepUpWastesLittleOfTheOthersShare(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const rate = 5000
		all := ratetest.NewLog()
		slow := taking(w.limiter(2*ms, perSecond(rate), 1), all)
		during(3*time.Second, taking(w.limiter(2*ms, perSecond(rate), 1), all), func(ctx context.Context) {
			slow(ctx)
			time.Sleep(900 * time.Microsecond)
		})
		assert.Greater(t, float64(len(all.Times())), 0.9*3*rate)
	})
}

func TestWaitersThatTheBurstCoversShareACall(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		l := w.limiter(20*ms, hourly, 2000)
		var wg sync.WaitGroup
		for range 2000 {
			wg.Go(func() { assert.NoError(t, l.Wait(t.Context())) })
		}
		assert.Equal(t, 40*ms, took(wg.Wait))
		assert.EqualValues(t, 2, w.calls.Load())
		assert.InDelta(t, time.Hour, waitFor(t, l, 1), float64(time.Second))
	})
}

func TestWaitersAreServedInOrderWhateverTheirSize(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		l := w.limiter(0, perSecond(10), 10)
		require.NoError(t, l.WaitN(t.Context(), 10))
		got := make([]time.Duration, 4)
		var wg sync.WaitGroup
		for i, n := range []int{10, 1, 5, 1} {
			wg.Go(func() { got[i] = took(func() { assert.NoError(t, l.WaitN(t.Context(), n)) }) })
			synctest.Wait()
		}
		assert.Equal(t, 1800*ms, waitFor(t, l, 1), "a try counts those who have no place yet")
		wg.Wait()
		assert.Equal(t, ratetest.Millis(1000, 1100, 1600, 1700), got)
	})
}

func TestWhenTheFrontWaiterLeavesTheNextMovesUp(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		l := w.limiter(0, perSecond(10), 10)
		require.NoError(t, l.WaitN(t.Context(), 10))
		ctx, cancel := context.WithCancel(t.Context())
		go func() { assert.ErrorIs(t, l.WaitN(ctx, 10), context.Canceled) }()
		synctest.Wait()
		time.AfterFunc(50*ms, cancel)
		assert.Equal(t, 200*ms, took(func() { assert.NoError(t, l.WaitN(t.Context(), 2)) }))
	})
}

func TestADeadlineFailsAsSoonAsItIsPlainlyTooNear(t *testing.T) {
	run := inBubble(t)
	for name, tt := range map[string]struct {
		hold   time.Duration
		served int
	}{
		"behind others": {served: 10},
		"behind a hold": {hold: 500 * ms, served: 5},
		"inside a hold": {hold: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				require.NoError(t, w.limiter(0, perSecond(10), 1).Hold(t.Context(), tt.hold))
				l, served := w.limiter(2*ms, perSecond(10), 1), ratetest.NewLog()
				ctx, cancel := context.WithTimeout(t.Context(), 950*ms)
				defer cancel()
				var wg sync.WaitGroup
				for range 100 {
					wg.Go(func() {
						err := l.Wait(ctx)
						if err == nil {
							served.Add()
							return
						}
						assert.ErrorIs(t, err, context.DeadlineExceeded)
						assert.True(t, os.IsTimeout(err))
						assert.LessOrEqual(t, served.Now(), 2*ms)
					})
				}
				wg.Wait()
				assert.Len(t, served.Times(), tt.served)
			})
		})
	}
}

func TestAHoldStopsABusyProcessWithinATurn(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		log, other := ratetest.NewLog(), w.limiter(0, perSecond(1000), 1)
		time.AfterFunc(time.Second, func() { assert.NoError(t, other.Hold(t.Context(), 5*time.Second)) })
		during(7*time.Second, taking(w.limiter(2*ms, perSecond(1000), 1), log))
		held := func(at time.Duration) bool { return at > 1012*ms && at < 6*time.Second }
		assert.False(t, slices.ContainsFunc(log.Times(), held))
		assert.InDelta(t, 2000, len(log.Times()), 20)
		assert.NoError(t, ratetest.Check(log.Times(), 1000, 1))
	})
}

func TestWhenRedisSetsItsClockBackAnHour(t *testing.T) {
	run := inBubble(t)
	t.Run("the limit carries on", func(t *testing.T) {
		run(t, func(t *testing.T, w *world) {
			log := ratetest.NewLog()
			time.AfterFunc(time.Second, func() { w.step.Store(int64(-time.Hour)) })
			during(2*time.Second, taking(w.limiter(2*ms, perSecond(100), 1), log), taking(w.limiter(2*ms, perSecond(100), 1), log))
			assert.InDelta(t, 200, len(log.Times()), 2)
			assert.NoError(t, ratetest.Check(log.Times(), 100, 2))
		})
	})
	t.Run("a hold keeps its length", func(t *testing.T) {
		run(t, func(t *testing.T, w *world) {
			l := w.limiter(0, perSecond(100), 1)
			require.NoError(t, l.Hold(t.Context(), time.Minute))
			w.step.Store(int64(-time.Hour))
			assert.Equal(t, time.Minute, waitFor(t, l, 1))
			time.Sleep(20 * time.Second)
			assert.Equal(t, 40*time.Second, waitFor(t, l, 1))
		})
	})
}

func TestProcessesThatDisagreeStayWithinTheHigherLimit(t *testing.T) {
	run := inBubble(t)
	for _, slow := range []struct {
		rate  ticker.Rate
		burst int
	}{{perSecond(500), 1}, {perSecond(10), 1}, {ticker.Per(1000, 24*time.Hour), 50}} {
		t.Run(slow.rate.String(), func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				log := ratetest.NewLog()
				during(2*time.Second, taking(w.limiter(2*ms, slow.rate, slow.burst), log), taking(w.limiter(2*ms, perSecond(1000), 1), log))
				assert.NoError(t, ratetest.Check(log.Times(), 1000, slow.burst))
				assert.Greater(t, len(log.Times()), 1400)
			})
		})
	}
}

func TestMoreProcessesThanTheKeyListsPlacesForAreAllServed(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := ratetest.NewLog()
		var callers []func(context.Context)
		for range 50 {
			callers = append(callers, taking(w.limiter(2*ms, perSecond(100), 1), all))
		}
		during(2*time.Second, callers...)
		assert.InDelta(t, 200, len(all.Times()), 1)
		assert.NoError(t, ratetest.Check(all.Times(), 100, 1))
	})
}

func TestAnUnlimitedRateWaitsOnlyForHolds(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		l := w.limiter(0, ticker.Unlimited(), 1)
		assert.Zero(t, took(func() {
			for range 100 {
				require.NoError(t, l.WaitN(t.Context(), 5))
			}
		}))
		require.NoError(t, l.Hold(t.Context(), time.Minute))
		assert.Equal(t, time.Minute, took(func() { require.NoError(t, l.Wait(t.Context())) }))
	})
}
