package redislimit_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/ticker"
)

var _ ticker.Charger = (*redislimit.Limiter)(nil)

var seeds = flag.Int("seeds", 8, "how many random fleets to try")

func mustCharge(t *testing.T, l ticker.Charger, n int) (settle func(used int)) {
	t.Helper()
	settle, err := l.Charge(t.Context(), n)
	require.NoError(t, err)
	return settle
}

func TestWhatASettledChargeLeavesForOtherProcesses(t *testing.T) {
	run := inBubble(t)
	for name, tt := range map[string]struct {
		act  func(t *testing.T, l *redislimit.Limiter)
		want int // seconds until the bucket is full
	}{
		"a refund":      {func(t *testing.T, l *redislimit.Limiter) { mustCharge(t, l, 60)(10) }, 10},
		"a full refund": {func(t *testing.T, l *redislimit.Limiter) { mustCharge(t, l, 60)(0) }, 0},
		"a debt":        {func(t *testing.T, l *redislimit.Limiter) { mustCharge(t, l, 60)(250) }, 250},
		"no estimate":   {func(t *testing.T, l *redislimit.Limiter) { mustCharge(t, l, 0)(30) }, 30},
		"no true cost":  {func(t *testing.T, l *redislimit.Limiter) { mustCharge(t, l, 60)(-1) }, 60},
		"only the first settle counts": {func(t *testing.T, l *redislimit.Limiter) {
			settle := mustCharge(t, l, 60)
			settle(50)
			settle(0)
		}, 50},
		"what would have spilled is not refunded": {func(t *testing.T, l *redislimit.Limiter) {
			settle := mustCharge(t, l, 60)
			time.Sleep(40 * time.Second)
			mustCharge(t, l, 70)
			settle(0)
		}, 70},
		"nor is it after an earlier refund": {func(t *testing.T, l *redislimit.Limiter) {
			first, second := mustCharge(t, l, 40), mustCharge(t, l, 40)
			time.Sleep(30 * time.Second)
			mustCharge(t, l, 50)
			first(0)
			second(0)
		}, 50},
		"a refund puts no burst after a hold": {func(t *testing.T, l *redislimit.Limiter) {
			settle := mustCharge(t, l, 100)
			require.NoError(t, l.Hold(t.Context(), 5*time.Second))
			settle(0)
		}, 5 + 99},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				tt.act(t, w.limiter(0, perSecond(1), 100))
				synctest.Wait()
				assert.Equal(t, time.Duration(tt.want)*time.Second, waitFor(t, w.limiter(0, perSecond(1), 100), 100))
			})
		})
	}
}

func TestAChargeIsNotRefundedToAKeyThatHasBeenLost(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		l := w.limiter(0, perSecond(1), 100)
		settle := mustCharge(t, l, 60)
		time.Sleep(time.Second)
		w.flush()
		mustCharge(t, l, 100)
		settle(0)
		assert.Equal(t, 100*time.Second, waitFor(t, l, 100))
	})
}

func TestSettleWaitsForRedisAndItsRefundBringsAWaiterForward(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		l := w.limiter(20*ms, perSecond(1), 100)
		settle := mustCharge(t, l, 100)
		time.AfterFunc(time.Second, func() { assert.Equal(t, 20*ms, took(func() { settle(10) })) })
		assert.Equal(t, 10*time.Second, took(func() { mustCharge(t, l, 100) }).Round(10*ms))
	})
}

// A ledger records what was really used, as of when it was charged.
type ledger struct {
	mu      sync.Mutex
	entries []entry
}

type entry struct {
	at   time.Time
	used int
}

func (l *ledger) add(used int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, entry{time.Now(), used})
}

// audit returns the total since from, and the smallest burst with which a bucket could have allowed it all.
func (l *ledger) audit(perSecond float64, from time.Time) (total, burst float64) {
	slices.SortFunc(l.entries, func(a, b entry) int { return a.at.Compare(b.at) })
	owed := 0.0
	for i, e := range l.entries {
		owed = max(owed-perSecond*e.at.Sub(l.entries[max(i-1, 0)].at).Seconds(), 0) + float64(e.used)
		if burst = max(burst, owed); !e.at.Before(from) {
			total += float64(e.used)
		}
	}
	return total, burst
}

func TestASettledQuotaIsUsedInFullAndNeverPassed(t *testing.T) {
	run := inBubble(t)
	for _, tt := range []struct {
		processes, rate, burst, estimate int
		call, span                       time.Duration
	}{
		{4, 1000, 60_000, 4000, 5 * time.Second, 3 * time.Minute},
		{4, 1000, 2000, 1000, 20 * ms, 20 * time.Second},
		{12, 1000, 7500, 1000, 300 * ms, 30 * time.Second},
		{1, 1000, 1000, 1000, 20 * ms, 10 * time.Second},
		{1, 20_000, 20_000, 100, 20 * ms, 2 * time.Second},
	} {
		t.Run(fmt.Sprint(tt), func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				var (
					used    ledger
					callers []func(context.Context)
					running sync.WaitGroup
				)
				for range tt.processes {
					l := w.limiter(2*ms, perSecond(tt.rate), tt.burst)
					callers = append(callers, func(ctx context.Context) { // one charge at a time, as a pool makes them
						if settle, err := l.Charge(ctx, tt.estimate); err == nil {
							used.add(tt.estimate / 10)
							running.Go(func() {
								time.Sleep(tt.call)
								settle(tt.estimate / 10)
							})
						}
					})
				}
				halfway := time.Now().Add(tt.span / 2) // by when the saved burst is long gone
				during(tt.span, callers...)
				running.Wait()
				total, burst := used.audit(float64(tt.rate), halfway)
				assert.Greater(t, total, 0.95*float64(tt.rate)*tt.span.Seconds()/2)
				assert.LessOrEqual(t, burst, float64(tt.burst))
			})
		})
	}
}

func TestRandomCallersNeverPassTheLimitAndKeepItBusy(t *testing.T) {
	run := inBubble(t)
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				random := rand.New(rand.NewPCG(seed, 0))
				rate, burst := []int{20, 500, 10_000}[random.IntN(3)], []int{1, 5, 200}[random.IntN(3)]
				largest, span := 1+random.IntN(min(burst, 20)), 300*time.Second/time.Duration(min(rate, 1000))
				var (
					used    ledger
					callers []func(context.Context)
				)
				for range 1 + random.IntN(4) {
					l := w.limiter(2*ms, perSecond(rate), burst)
					callers = append(callers, func(ctx context.Context) {
						if l.WaitN(ctx, largest) == nil {
							used.add(largest)
						}
					})
					for range random.IntN(4) {
						callers = append(callers, randomCaller(rand.New(rand.NewPCG(random.Uint64(), 0)), l, largest, span/30, &used))
					}
				}
				during(span, callers...)
				total, peak := used.audit(float64(rate), time.Time{})
				assert.LessOrEqual(t, peak, float64(burst)+float64(rate)*ratetest.Tolerance.Seconds())
				assert.Greater(t, total, 0.5*float64(rate)*span.Seconds())
			})
		})
	}
}

// randomCaller tries, charges and settles, gives up, and pauses.
func randomCaller(random *rand.Rand, l *redislimit.Limiter, largest int, pause time.Duration, used *ledger) func(context.Context) {
	return func(ctx context.Context) {
		n, d := 1+random.IntN(largest), time.Duration(random.Int64N(int64(pause)))
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		switch random.IntN(4) {
		case 0:
			if _, ok, _ := l.TryN(ctx, n); ok {
				used.add(n)
			}
		case 1:
			defer time.AfterFunc(d, cancel).Stop()
		case 2:
			ctx, cancel = context.WithTimeout(ctx, d)
			defer cancel()
		}
		settle, err := l.Charge(ctx, n)
		if err != nil {
			time.Sleep(d)
			return
		}
		cost := random.IntN(n + 1)
		used.add(cost)
		time.Sleep(d)
		settle(cost)
	}
}
