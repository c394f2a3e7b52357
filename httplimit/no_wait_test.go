package httplimit_test

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

func TestABareRefusalThatClearsInASecondEndsInASuccess(t *testing.T) {
	for i := range 100 { // the backoff has jitter
		synctest.Test(t, func(t *testing.T) {
			clears := time.Now().Add(time.Second)
			r := newRig(t, httplimit.Config{Rate: perSecond(100), Adaptive: i%2 == 0}, func(int, *http.Request) *http.Response {
				if time.Now().Before(clears) {
					return response(429, "")
				}
				return response(200, "")
			})
			assert.Equal(t, 200, r.get(site))
		})
	}
}

func TestQuickRefusalsDoNotSpeedCallersUp(t *testing.T) {
	for _, cfg := range []httplimit.Config{{}, {MaxAttempts: 1}, {Adaptive: true}, {Adaptive: true, MaxAttempts: 1}} {
		cfg.Rate = perSecond(100)
		synctest.Test(t, func(t *testing.T) {
			const turn = 10 * time.Second
			start := time.Now()
			r := newRig(t, cfg, func(int, *http.Request) *http.Response {
				if time.Since(start) < turn {
					time.Sleep(400 * time.Millisecond)
					return response(200, "")
				}
				time.Sleep(10 * time.Millisecond)
				return response(429, "")
			})
			var callers sync.WaitGroup
			for range 8 {
				callers.Go(func() {
					for r.Now() < 2*turn {
						r.get(site)
					}
				})
			}
			callers.Wait()
			sent := map[time.Duration]int{}
			for _, at := range r.Times() {
				sent[at.Truncate(2*time.Second)]++
			}
			assert.Equal(t, 40, sent[turn-2*time.Second])
			for from, n := range sent {
				assert.LessOrEqual(t, n, 40, from)
			}
		})
	}
}

func TestRefusalsOfOneRequestAfterAnotherHoldTheKeyUntilASuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var holds []time.Duration
		r := newRig(t, httplimit.Config{
			Rate: ticker.Unlimited(), MaxAttempts: 1,
			OnHold: func(_ *http.Request, d time.Duration) { holds = append(holds, d) },
		}, func(n int, _ *http.Request) *http.Response {
			if n == 11 {
				return response(200, "")
			}
			return response(429, "")
		})
		for range 13 {
			r.get(site)
		}
		assert.Equal(t, ms(500, 1000, 2000, 4000, 8000, 16_000, 32_000, 60_000, 60_000, 500), holds)
		assert.Equal(t, ms(0, 0, 500, 1500), r.Times()[:4])
	})
}

func TestAnAdaptiveKeyIsHeldFromTheFourthRefusalInARow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var holds []time.Duration
		r := newRig(t, httplimit.Config{
			Rate: perSecond(1000), Adaptive: true, MaxAttempts: 1,
			OnHold: func(_ *http.Request, d time.Duration) { holds = append(holds, d) },
		}, always(429, ""))
		for range 6 {
			r.get(site)
		}
		assert.Equal(t, ms(2000, 4000, 8000), holds)
	})
}

func TestALoneCallerOfAnAdaptiveKeyLosesLittleToBackoff(t *testing.T) {
	for limit, want := range map[int]float64{20: 0.95, 200: 0.8} {
		synctest.Test(t, func(t *testing.T) {
			s := &server{limit: float64(limit)}
			r := newRig(t, httplimit.Config{Rate: perSecond(5 * limit), Adaptive: true}, s.answer)
			for r.Now() < time.Minute {
				assert.Equal(t, 200, r.get(site))
			}
			assert.Greater(t, s.served/(s.limit*r.Now().Seconds()), want)
		})
	}
}

func TestOneRequestThatIsAlwaysRefusedHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: ticker.Unlimited(), MaxAttempts: 10}, func(_ int, req *http.Request) *http.Response {
			if req.URL.Path == "/bad" {
				return response(429, "")
			}
			return response(200, "")
		})
		assert.Equal(t, 429, r.get(site+"bad"))
		times := r.Times()
		assert.LessOrEqual(t, times[9]-times[8], time.Minute)
		assert.Equal(t, 200, r.get(site))
		assert.Equal(t, times[9], r.Now())
	})
}

func TestRefusalsOfRequestsThatWereSentTogetherHoldNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: ticker.Unlimited(), MaxAttempts: 1}, func(int, *http.Request) *http.Response {
			time.Sleep(time.Second)
			return response(429, "")
		})
		r.getTogether(20, site)
		r.get(site)
		assert.Equal(t, time.Second, slices.Max(r.Times()))
	})
}

func TestAServerThatRefusesOneInTwentyAtRandomStillGetsMostOfTheRate(t *testing.T) {
	for adaptive, percent := range map[bool]int{false: 80, true: 60} {
		synctest.Test(t, func(t *testing.T) {
			var (
				mu     sync.Mutex
				source = rand.New(rand.NewPCG(1, 2))
				served int
			)
			load(t, httplimit.Config{Rate: perSecond(100), Adaptive: adaptive}, func(int, *http.Request) *http.Response {
				defer time.Sleep(5 * time.Millisecond)
				mu.Lock()
				defer mu.Unlock()
				if source.IntN(20) == 0 {
					return response(429, "")
				}
				served++
				return response(200, "")
			})
			time.Sleep(time.Minute)
			mu.Lock()
			defer mu.Unlock()
			assert.Greater(t, served, 60*percent)
		})
	}
}
