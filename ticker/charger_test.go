package ticker_test

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/ticker"
)

// A charger is what the tests in this file need of each kind of Charger.
type charger interface {
	ticker.Charger
	Allow() bool
}

// everyMeter runs test on each kind of Charger that is a bucket.
func everyMeter(t *testing.T, r ticker.Rate, burst int, test func(*testing.T, charger)) {
	t.Run("Meter", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newMeter(t, r, burst)) })
	})
	t.Run("Keyed", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			k := newKeyed(t, &plan{r, burst})
			test(t, keyOf(k, "a"))
		})
	})
}

// everyCharger runs test on each kind of Charger, with n permits a minute and all of them free.
func everyCharger(t *testing.T, n int, test func(*testing.T, charger)) {
	everyMeter(t, ticker.Per(n, time.Minute), n, test)
	t.Run("Window", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newWindow(t, n, time.Minute)) })
	})
}

func charge(t *testing.T, c ticker.Charger, n int) (settle func(int)) {
	t.Helper()
	settle, err := c.Charge(t.Context(), n)
	require.NoError(t, err)
	return settle
}

func TestSettlingReplacesTheEstimate(t *testing.T) {
	for _, c := range []struct{ estimate, used, left int }{
		{40, 4, 96}, {40, 0, 100}, {40, 40, 60}, {40, 70, 30}, {40, -1, 60}, {0, 25, 75}, {0, 0, 100},
		{40, math.MinInt, 60}, {40, math.MaxInt, 0},
	} {
		everyCharger(t, 100, func(t *testing.T, l charger) {
			charge(t, l, c.estimate)(c.used)
			assert.Equal(t, c.left, allowAll(l), "%+v", c)
		})
	}
}

func TestOnlyTheFirstSettleCounts(t *testing.T) {
	everyCharger(t, 100, func(t *testing.T, l charger) {
		kept, racing := charge(t, l, 40), charge(t, l, 40)
		kept(-1)
		kept(0)
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() { racing(30) })
		}
		wg.Wait()
		assert.Equal(t, 30, allowAll(l))
	})
}

func TestAChargeThatFailsHasNothingToSettle(t *testing.T) {
	everyCharger(t, 100, func(t *testing.T, l charger) {
		charge(t, l, 90)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for n, want := range map[int]error{101: ticker.ErrTooLarge, -1: ticker.ErrInvalid, 50: context.DeadlineExceeded} {
			settle, err := l.Charge(ctx, n)
			require.ErrorIs(t, err, want)
			assert.Nil(t, settle)
		}
		assert.Equal(t, 10, allowAll(l))
	})
}

func TestARefundServesThoseWhoWaitAndAChargeOfNothingPassesThem(t *testing.T) {
	everyCharger(t, 100, func(t *testing.T, l charger) {
		settle := charge(t, l, 100)
		result := waiter(t.Context(), l, 50)
		charge(t, l, 0)(0)
		time.Sleep(time.Second)
		settle(10)
		assert.Equal(t, outcome{nil, time.Second}, <-result)
	})
}

func TestALateRefundDoesNotComeOffLaterCharges(t *testing.T) {
	everyCharger(t, 100, func(t *testing.T, l charger) {
		settle := charge(t, l, 100)
		time.Sleep(time.Minute)
		charge(t, l, 100)
		settle(0)
		assert.Zero(t, allowAll(l))
	})
}

func TestAWindowSettlesTheChargeThatItMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWindow(t, 10_000, time.Minute)
		charge(t, w, 6000)
		time.Sleep(30 * time.Second)
		charge(t, w, 4000)(100)
		assert.Equal(t, 3900, allowAll(w))
		time.Sleep(30 * time.Second)
		assert.Equal(t, 6000, allowAll(w))
	})
}

// A call is a charge as it stands: the estimate, until it is settled.
type call struct {
	at     time.Time
	n      int
	settle func(int)
}

// chargeAtRandom makes and settles charges in any order, for no more than their
// estimates. After each step, free must agree with what l then grants.
func chargeAtRandom(t *testing.T, l interface {
	charger
	TryN(int) (time.Duration, bool)
}, random *rand.Rand, free func([]*call) int,
) {
	var calls, open []*call
	for range 200 {
		time.Sleep(time.Duration(random.IntN(3)*random.IntN(8)) * time.Second)
		if i := random.IntN(len(open) + 2); i < len(open) {
			open[i].n = random.IntN(open[i].n + 1)
			open[i].settle(open[i].n)
			open = append(open[:i], open[i+1:]...)
		}
		most := free(calls)
		refused(t, l, most+1)
		c := &call{at: time.Now(), n: random.IntN(most + 1)}
		c.settle = charge(t, l, c.n)
		require.Zero(t, time.Since(c.at))
		calls, open = append(calls, c), append(open, c)
	}
}

func TestASettledMeterIsAsIfTheTrueCostsHadBeenChargedAtFirst(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			chargeAtRandom(t, newMeter(t, perSecond(1), 30), rand.New(rand.NewPCG(seed, 0)), func(calls []*call) int {
				level, last := 30, time.Time{}
				for _, c := range append(calls, &call{at: time.Now()}) {
					level = min(level+int(min(c.at.Sub(last), time.Hour)/time.Second), 30) - c.n
					last = c.at
				}
				return level
			})
		})
	}
}

func TestASettledWindowIsAsIfTheTrueCostsHadBeenChargedAtFirst(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			chargeAtRandom(t, newWindow(t, 300, time.Minute), rand.New(rand.NewPCG(seed, 0)), func(calls []*call) int {
				free := 300
				for _, c := range calls {
					if time.Since(c.at) < time.Minute {
						free -= c.n
					}
				}
				return free
			})
		})
	}
}

func TestEstimatesTenTimesTooHighStillUseTheQuota(t *testing.T) {
	const quota, minutes = 3000, 5
	everyCharger(t, quota, func(t *testing.T, l charger) {
		ctx, cancel := context.WithTimeout(t.Context(), minutes*time.Minute-1)
		defer cancel()
		log := ratetest.NewLog()
		var wg sync.WaitGroup
		for seed := range uint64(16) {
			wg.Go(func() {
				for random := rand.New(rand.NewPCG(seed, 0)); ; {
					used := 1 + random.IntN(12)
					settle, err := l.Charge(ctx, 10*used)
					if err != nil {
						return
					}
					for range used {
						log.Add()
					}
					time.Sleep(time.Duration(random.Int64N(int64(time.Second / 2))))
					settle(used)
				}
			})
		}
		wg.Wait()
		times := log.Times()
		assert.GreaterOrEqual(t, len(times), quota*minutes*95/100)
		if _, strict := l.(*ticker.Window); !strict {
			assert.LessOrEqual(t, ratetest.Burst(times, quota/60), float64(quota))
			return
		}
		for i, at := range times[quota:] {
			require.GreaterOrEqual(t, at-times[i], time.Minute)
		}
	})
}
