package httplimit_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

func fixedPlan(r ticker.Rate, burst int) func(string) (ticker.Rate, int) {
	return func(string) (ticker.Rate, int) { return r, burst }
}

// planned is guard for a plan handler.
func planned(limit func(string) (ticker.Rate, int)) func(peer string) *httptest.ResponseRecorder {
	h := must(httplimit.NewPlanHandler(okHandler, limit, nil))
	return func(peer string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, &http.Request{RemoteAddr: peer})
		return w
	}
}

// admitted returns how many of n requests at once get through.
func admitted(from func(string) *httptest.ResponseRecorder, peer string, n int) (served int) {
	for range n {
		if from(peer).Code == 200 {
			served++
		}
	}
	return served
}

func TestNewPlanHandlerRefusesBadArguments(t *testing.T) {
	_, err := httplimit.NewPlanHandler(nil, fixedPlan(perSecond(1), 1), nil)
	require.ErrorContains(t, err, "next: got nil")
	_, err = httplimit.NewPlanHandler(okHandler, nil, nil)
	require.ErrorIs(t, err, ticker.ErrInvalid)
	require.ErrorContains(t, err, "limit: got nil")
}

func TestEachClientGetsItsOwnPlan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		long := strings.Repeat("k", 100)
		from := planned(func(key string) (ticker.Rate, int) {
			if key == "staff" {
				return ticker.Unlimited(), 0
			}
			return perSecond(1), map[string]int{"192.0.2.1": 2, long: 5}[key]
		})
		assert.Equal(t, 2, admitted(from, "192.0.2.1:80", 9))
		assert.Equal(t, 5, admitted(from, long, 9), "limit is given the whole key")
		assert.Equal(t, 9, admitted(from, "staff", 9))
		assert.Empty(t, from("staff").Header())

		w := from("stranger")
		assert.Equal(t, 500, w.Code)
		assert.Contains(t, w.Body.String(), "burst: got 0")
	})
}

func TestAChangeOfPlanAppliesAtOnceAndItsBurstHasToBeEarned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, burst := ticker.Per(1, time.Hour), 1
		from := planned(func(string) (ticker.Rate, int) { return r, burst })
		assert.Equal(t, 1, admitted(from, "a", 9))

		r, burst = perSecond(10), 100
		assert.Equal(t, "100", from("a").Header().Get("Retry-After-Ms"))
		time.Sleep(time.Second)
		assert.Equal(t, 10, admitted(from, "a", 99))

		r = ticker.Per(1, time.Hour)
		assert.Equal(t, "3600", from("a").Header().Get("Retry-After"))
		time.Sleep(time.Hour)
		assert.Equal(t, 1, admitted(from, "a", 9), "it was not forgotten when the faster plan would have refilled")
	})
}

func TestAClientWhoseBurstFallsAndRisesHasToEarnIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		burst := 100
		from := planned(func(string) (ticker.Rate, int) { return perSecond(1), burst })
		assert.Equal(t, 100, admitted(from, "a", 200))

		burst = 1
		assert.Zero(t, admitted(from, "a", 200))
		time.Sleep(5 * time.Second)

		burst = 100
		assert.Equal(t, 1, admitted(from, "a", 200))
	})
}

func TestWhenTheTableIsFullNewcomersShareALimitForEachPlan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := must(httplimit.NewPlanHandler(okHandler, func(key string) (ticker.Rate, int) {
			return perSecond(1), 1 + 2*strings.Count(key, "paid")
		}, nil))
		w := httptest.NewRecorder()
		for i := range 100_000 {
			clear(w.Header())
			h.ServeHTTP(w, &http.Request{RemoteAddr: strconv.Itoa(i)})
		}
		var codes []int
		for _, peer := range []string{"a", "b", "paid a", "paid b", "paid c", "paid d"} {
			w := httptest.NewRecorder()
			h.ServeHTTP(w, &http.Request{RemoteAddr: peer})
			codes = append(codes, w.Code)
		}
		assert.Equal(t, []int{200, 429, 200, 200, 200, 429}, codes)
	})
}

func TestThePolicyGivesTheRateInWholeSeconds(t *testing.T) {
	for r, want := range map[ticker.Rate]string{
		perSecond(1000):                            "q=1000;w=1",
		ticker.Per(100, time.Minute):               "q=100;w=60",
		ticker.Per(1, 2500*time.Millisecond):       "q=24;w=60",
		ticker.Per(5000, time.Hour):                "q=5000;w=3600",
		ticker.Per(10, 7*time.Second):              "q=10;w=7",
		ticker.Per(1, 30*24*time.Hour):             "q=1;w=2592000",
		ticker.Per(1, 333_333_337*time.Nanosecond): "q=259199;w=86400",
		ticker.Per(1<<30, time.Nanosecond):         "q=999999999999999;w=1",
	} {
		assert.Equal(t, `"token-bucket";`+want, planned(fixedPlan(r, 1))("a").Header().Get("RateLimit-Policy"))
	}
}

func TestAClientIsToldWhatItHasLeft(t *testing.T) {
	for _, tt := range []struct {
		rate  ticker.Rate
		burst int
		want  []string
	}{
		{ticker.Per(1, time.Minute), 3, []string{"r=2;t=60", "r=1;t=60", "r=0;t=60", "r=0;t=60"}},
		{perSecond(1000), 2, []string{"r=1;t=0", "r=0;t=0", "r=0;t=0"}},
		{perSecond(2), 2, []string{"r=1;t=0", "r=0;t=0"}},
		{ticker.Per(1, 2500*time.Millisecond), 2, []string{"r=1;t=2", "r=0;t=3"}}, // a bucket with room loses nothing by waiting
	} {
		synctest.Test(t, func(t *testing.T) {
			from := planned(fixedPlan(tt.rate, tt.burst))
			for _, want := range tt.want {
				assert.Equal(t, `"token-bucket";`+want, from("a").Header().Get("RateLimit"), tt.rate)
			}
		})
	}
}

func TestNewHandlerSendsNoQuotaHeaders(t *testing.T) {
	from := guard(t, ticker.Per(1, time.Hour), 1, nil)
	assert.Empty(t, from("a").Header())
	assert.NotContains(t, from("a").Header(), "Ratelimit")
}

// Without Spread, a transport obeys the headers by stopping whenever nothing is left.
func TestTheHeadersDoNotSlowAClientThatObeysThem(t *testing.T) {
	for _, r := range []ticker.Rate{ticker.Per(2, 5*time.Second), perSecond(1), perSecond(2), perSecond(1000)} {
		synctest.Test(t, func(t *testing.T) {
			from := planned(fixedPlan(r, 1))
			client := newRig(t, httplimit.Config{Rate: r, MaxAttempts: 1}, func(int, *http.Request) *http.Response { return from("a").Result() })
			for range 101 {
				require.Equal(t, 200, client.get(site))
			}
			assert.InDelta(t, 100/r.PerSecond(), client.Now().Seconds(), 1e-9, r)
		})
	}
}

func TestNestedPlansAreBothReportedAndASpreadingClientKeepsToBoth(t *testing.T) {
	perMinute, perHour := fixedPlan(ticker.Per(3, time.Minute), 3), fixedPlan(ticker.Per(1000, time.Hour), 1000)
	nest := func(outer, inner func(string) (ticker.Rate, int)) func() *http.Response {
		h := must(httplimit.NewPlanHandler(must(httplimit.NewPlanHandler(okHandler, inner, nil)), outer, nil))
		return func() *http.Response {
			w := httptest.NewRecorder()
			h.ServeHTTP(w, &http.Request{})
			return w.Result()
		}
	}
	synctest.Test(t, func(t *testing.T) {
		serve := nest(perMinute, perHour)
		serve()
		serve()
		third := serve()
		assert.Equal(t, `"token-bucket";q=3;w=60, "token-bucket-2";q=1000;w=3600`, third.Header.Get("RateLimit-Policy"))
		assert.Equal(t, `"token-bucket";r=0;t=20, "token-bucket-2";r=997;t=4`, third.Header.Get("RateLimit"))

		for _, serve := range []func() *http.Response{nest(perMinute, perHour), nest(perHour, perMinute)} {
			r := newRig(t, httplimit.Config{Rate: perSecond(100), Spread: true, MaxAttempts: 1}, func(int, *http.Request) *http.Response { return serve() })
			for range 10 {
				assert.Equal(t, 200, r.get(site))
			}
			assert.Equal(t, 3*time.Minute, r.Now())
		}
	})
}
