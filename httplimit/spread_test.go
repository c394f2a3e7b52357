package httplimit_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/ticker"
)

// generous is a Config under which only Spread holds anything back.
var generous = httplimit.Config{Rate: perSecond(1e6), Burst: 1000, Spread: true, MaxAttempts: 1}

// dialects are the ways in which a server words what is left until a reset.
var dialects = map[string]func(n int, reset time.Time) string{
	"seconds rounded up":   func(n int, reset time.Time) string { return left(n, int((time.Until(reset)-1)/time.Second)+1) },
	"seconds rounded down": func(n int, reset time.Time) string { return left(n, int(time.Until(reset)/time.Second)) },
	"a Unix time, by a clock that is ahead": func(n int, reset time.Time) string {
		const skew = time.Hour + 400*time.Millisecond
		return "Date: " + time.Now().Add(skew).UTC().Format(http.TimeFormat) + " | " + left(n, int(reset.Add(skew).Unix()))
	},
}

// A window is a server that allows limit requests in each span, and says so.
type window struct {
	limit   int
	span    time.Duration
	dialect func(int, time.Time) string

	mu    sync.Mutex
	used  int
	reset time.Time
}

func (w *window) answer() *http.Response {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.reset.IsZero() {
		w.reset = time.Now()
	}
	for !time.Now().Before(w.reset) {
		w.used, w.reset = 0, w.reset.Add(w.span)
	}
	if w.used == w.limit {
		return response(429, w.dialect(0, w.reset))
	}
	w.used++
	return response(200, w.dialect(w.limit-w.used, w.reset))
}

// over puts a network in front of a server. Each way takes from least to most, drawn from a fixed seed.
func over(least, most time.Duration, server func() *http.Response) func(int, *http.Request) *http.Response {
	return func(n int, _ *http.Request) *http.Response {
		random := rand.New(rand.NewPCG(1, uint64(n)))
		travel := func() { time.Sleep(least + time.Duration(random.Int64N(int64(most-least)+1))) }
		travel()
		defer travel()
		return server()
	}
}

// share has 32 callers make n requests between them, and returns how many were refused.
func (r *rig) share(n int) int {
	var (
		taken, refused atomic.Int64
		wg             sync.WaitGroup
	)
	for range 32 {
		wg.Go(func() {
			for req := httptest.NewRequest(http.MethodGet, site, http.NoBody); taken.Add(1) <= int64(n); {
				if must(r.do(req)) != 200 {
					refused.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return int(refused.Load())
}

// sentPerSecond returns the rate at which requests went, from the first to the last.
func (r *rig) sentPerSecond() float64 {
	times := r.Times()
	return float64(len(times)-1) / times[len(times)-1].Seconds()
}

func TestSpreadUsesAWindowsQuotaWithNoneRefused(t *testing.T) {
	for _, tt := range []struct {
		limit       int
		span        time.Duration
		least, most time.Duration
		used        float64
	}{
		{100, 5 * time.Minute, 0, 0, 0.99},
		{100, 5 * time.Minute, 10 * time.Millisecond, 200 * time.Millisecond, 0.98},
		{100, 5 * time.Minute, 0, 10 * time.Second, 0.95}, // answers overtake one another
		{300, 10 * time.Second, 10 * time.Millisecond, 100 * time.Millisecond, 0.95},
		{10, time.Second, time.Millisecond, 5 * time.Millisecond, 0.85}, // one of the ten is kept for the reset
	} {
		for name, dialect := range dialects {
			t.Run(fmt.Sprintf("%d in %v, up to %v away, %s", tt.limit, tt.span, tt.most, name), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					server := &window{limit: tt.limit, span: tt.span, dialect: dialect}
					r := newRig(t, generous, over(tt.least, tt.most, server.answer))
					assert.Zero(t, r.share(5*tt.limit))
					assert.Greater(t, r.sentPerSecond()*tt.span.Seconds()/float64(tt.limit), tt.used)
				})
			})
		}
	}
}

func TestSpreadLeavesRoomForAnotherUserOfTheQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &window{limit: 100, span: 5 * time.Minute, dialect: dialects["seconds rounded up"]}
		r := newRig(t, generous, func(n int, _ *http.Request) *http.Response {
			if n == 10 {
				for range 60 {
					server.answer()
				}
			}
			return server.answer()
		})
		assert.Zero(t, r.share(40))
		assert.InDelta(t, 292, r.Now().Seconds(), 1)
	})
}

func TestSpreadIsNeverRefusedByAPlanHandlerAndGetsMostOfItsLimit(t *testing.T) {
	for _, tt := range []struct {
		rate        ticker.Rate
		burst       int
		least, most time.Duration
		used        float64
	}{
		{ticker.Per(2, time.Minute), 5, 0, time.Second, 0.95},
		{perSecond(2), 1, 0, 0, 0.999},
		{perSecond(2), 1, time.Millisecond, 20 * time.Millisecond, 0.95},
		{perSecond(2), 10, 0, time.Second, 0.95},
		{perSecond(1000), 1, 0, 0, 0.999},
		{perSecond(1000), 1, 0, 400 * time.Microsecond, 0.68}, // each waits for the last one's answer
		{perSecond(1000), 1, 2 * time.Millisecond, 2100 * time.Microsecond, 0.7},
		{perSecond(1000), 20, time.Millisecond, 10 * time.Millisecond, 0.9},
		{perSecond(1000), 1000, time.Millisecond, 10 * time.Millisecond, 0.9},
	} {
		t.Run(fmt.Sprintf("%v burst %d, up to %v away", tt.rate, tt.burst, tt.most), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				from := planned(fixedPlan(tt.rate, tt.burst))
				r := newRig(t, generous, over(tt.least, tt.most, func() *http.Response { return from("a").Result() }))
				assert.Zero(t, r.share(300))
				assert.Greater(t, r.sentPerSecond()/tt.rate.PerSecond(), tt.used)
			})
		})
	}
}

func TestSpreadIsNeverRefusedByAPlanHandlerOverRealConnections(t *testing.T) {
	server := httptest.NewServer(must(httplimit.NewPlanHandler(okHandler, fixedPlan(perSecond(1000), 50), nil)))
	defer server.Close()
	cfg := generous
	cfg.Base = roundTripFunc(func(*http.Request) (*http.Response, error) { return server.Client().Get(server.URL) })
	r := rig{Transport: must(httplimit.NewTransport(cfg))}
	assert.Zero(t, r.share(300))
}

func TestARequestThatIsHeldUpOnItsWayToAPlanWithNoBurstIsNotOvertaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := planned(fixedPlan(perSecond(1000), 1))
		r := newRig(t, generous, func(n int, _ *http.Request) *http.Response {
			if n%100 == 0 {
				time.Sleep(10500 * time.Microsecond)
			}
			return from("a").Result()
		})
		assert.Zero(t, r.share(250))
		assert.Equal(t, 270*time.Millisecond, r.Now())
	})
}

func TestSpreadFollowsAChangeOfPlan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plan := perSecond(2)
		from := planned(func(string) (ticker.Rate, int) { return plan, 5 })
		r := newRig(t, generous, func(int, *http.Request) *http.Response { return from("a").Result() })
		for _, plan = range []ticker.Rate{perSecond(2), perSecond(100), perSecond(4), ticker.Unlimited()} {
			assert.Zero(t, r.share(20))
			var busy sync.WaitGroup // so that the key is not forgotten
			busy.Go(func() { r.get(site) })
			synctest.Wait()
			assert.Equal(t, min(plan.PerSecond(), 1e6), r.Rate("a.test").PerSecond())
			busy.Wait()
		}
	})
}

func TestSpreadsSchedule(t *testing.T) {
	const slow = 900 * time.Millisecond
	for name, tt := range map[string]struct {
		replies []reply
		want    []time.Duration
	}{
		"what is left is spaced evenly until the reset has surely come": {
			[]reply{{0, left(3, 39)}, {0, left(2, 29)}, {0, left(1, 19)}, {0, left(0, 9)}}, ms(0, 10_000, 20_000, 30_000, 40_000),
		},
		"the last of a fast quota is kept for the reset": {
			[]reply{{0, left(2, 1)}, {0, left(1, 1)}, {0, left(2, 1)}}, ms(0, 500, 1000, 1500),
		},
		"the slowest of several quotas sets the pace": {
			[]reply{{0, `RateLimit: "minute";r=50;t=60, "hour";r=99;t=999`}}, ms(0, 10_000),
		},
		"the first request goes alone, and silence lifts the pacing": {
			[]reply{{slow, ""}}, ms(0, 900, 900, 900),
		},
		"a slow first request delays each of the others by a second": {
			[]reply{{time.Hour, ""}, {time.Hour, ""}, {time.Hour, ""}}, ms(0, 1000, 2000, 3000),
		},
		"a cache's copy of a report is not silence": {
			[]reply{{slow, "Age: 5 | " + left(9, 99)}, {slow, ""}}, ms(0, 900, 1800, 1800),
		},
		"a cache's copy of an answer with no report is silence": {
			[]reply{{slow, "Age: 5"}, {slow, "Age: 5"}, {slow, "Age: 5"}}, ms(0, 900, 900, 900),
		},
		"after a reset one request goes alone again": {
			[]reply{{0, left(0, 9)}, {slow, left(9, 99)}}, ms(0, 10_000, 20_090),
		},
		"an answer with no report does not end a window's pacing, or the caution after it": {
			[]reply{{0, left(1, 19)}, {0, ""}, {slow, ""}}, ms(0, 10_000, 20_000, 20_900),
		},
		"requests in flight count against what is left": {
			[]reply{{2500 * time.Millisecond, left(2, 30)}, {time.Hour, ""}, {time.Hour, ""}}, ms(0, 1000, 2000, 33_500),
		},
		"an older report is ignored": {
			[]reply{{2 * time.Second, left(500, 19)}, {0, left(2, 19)}}, ms(0, 1000, 11_000),
		},
		"no gap is longer than MaxWait": {
			[]reply{{0, left(3, 86_400)}, {0, left(2, 86_400)}, {0, left(1, 86_400)}}, ms(0, 60_000, 120_000, 180_000),
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, generous, script(tt.replies...))
			r.getTogether(len(tt.want), site)
			assert.Equal(t, tt.want, r.Times(), name)
		})
	}
}

func TestSpreadRemembersTheQuotaBetweenCallsAndShowsItsPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, generous, first(200, left(9, 99)))
		r.get(site)
		time.Sleep(5 * time.Second)
		assert.Equal(t, ticker.Per(6, time.Minute), r.Rate("a.test"))
		r.get(site)
		assert.Equal(t, ms(0, 10_000), r.Times())
	})
}

func TestSpreadNeverPassesTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quota := must(ticker.NewMeter(perSecond(1000), 1))
		r := newRig(t, httplimit.Config{Rate: perSecond(10), Spread: true, Adaptive: true, Quota: quota}, always(200, left(1e6, 1)))
		r.share(101)
		require.NoError(t, ratetest.Check(r.Times(), 10, 1))
		assert.Equal(t, 10*time.Second, r.Now())
		assert.Equal(t, perSecond(10), r.Rate("a.test"))
	})
}

func TestAShortDeadlineWaitsForTheFirstAnswerAndFailsAtOnceIfThePaceIsTooSlow(t *testing.T) {
	for headers, wantErr := range map[string]error{"": nil, left(5, 60): context.DeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, generous, script(reply{100 * time.Millisecond, headers}))
			go r.get(site)
			synctest.Wait()
			_, err := r.do(getWithin(t, 300*time.Millisecond))
			require.ErrorIs(t, err, wantErr)
			assert.Equal(t, wantErr != nil, os.IsTimeout(err))
			assert.Equal(t, 100*time.Millisecond, r.Now())
		})
	}
}

func TestARequestThatFailsIsNoLongerInFlight(t *testing.T) {
	errBroken := errors.New("broken")
	for name, cfg := range map[string]httplimit.Config{
		"in Base":  {Base: roundTripFunc(func(*http.Request) (*http.Response, error) { return nil, errBroken })},
		"in Quota": {Quota: limiterFunc(func(context.Context) error { return errBroken }), Base: roundTripFunc(nil)},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg.Rate, cfg.Spread = perSecond(10), true
			r, log := rig{Transport: must(httplimit.NewTransport(cfg))}, ratetest.NewLog()
			for range 3 {
				_, err := r.do(getWithin(t, time.Hour))
				require.ErrorIs(t, err, errBroken)
			}
			assert.Equal(t, 200*time.Millisecond, log.Now(), name)
		})
	}
}
