package httplimit_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/internal/heaptest"
	"github.com/drip/drip/ticker"
)

const site = "http://a.test/"

func TestBadConfigurationNamesTheField(t *testing.T) {
	r := perSecond(1)
	for want, cfg := range map[string]httplimit.Config{
		"Rate: got 0 per 0s":  {},
		"Rate: got unlimited": {Rate: ticker.Unlimited(), Adaptive: true},
		"Burst: got -1":       {Rate: r, Burst: -1},
		"MaxAttempts: got -1": {Rate: r, MaxAttempts: -1},
		"MaxWait: got -1s":    {Rate: r, MaxWait: -time.Second},
	} {
		_, err := httplimit.NewTransport(cfg)
		require.ErrorIs(t, err, ticker.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestRequestsKeepToTheRateAfterTheBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: perSecond(10), Burst: 2}, nil)
		r.getTogether(5, site)
		assert.Equal(t, ms(0, 0, 100, 200, 300), r.Times())
	})
}

func TestEachHostHasItsOwnLimitHoweverItIsSpelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: perSecond(1)}, nil)
		for _, url := range []string{site, "http://b.test/", "http://a.test:8080/", "http://A.Test:80/x", "https://a.test:443/"} {
			r.get(url)
		}
		assert.Equal(t, ms(0, 0, 0, 1000, 2000), r.Times())
	})
}

func TestKeyChoosesTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: perSecond(1), Key: func(req *http.Request) string { return req.URL.Path }}, nil)
		for _, url := range []string{site + "x", site + "y", "http://b.test/x"} {
			r.get(url)
		}
		assert.Equal(t, ms(0, 0, 1000), r.Times())
	})
}

func TestANamedWaitHoldsEveryCallerAndTheyResumeAtTheRate(t *testing.T) {
	for headers, tt := range map[string]struct {
		status int
		want   []time.Duration
	}{
		"Retry-After: 2": {429, ms(0, 2000, 2100, 2200, 2300)},
		"X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 2": {403, ms(0, 2000, 2100, 2200, 2300)},
		"RateLimit-Remaining: 0 | RateLimit-Reset: 2":     {200, ms(0, 2000, 2100, 2200)},
		"Retry-After: 3": {202, ms(0, 100, 200, 300)}, // says when to poll, and is not about the limit
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, httplimit.Config{Rate: perSecond(10)}, func(n int, req *http.Request) *http.Response {
				if n == 1 {
					synctest.Wait() // until the others are waiting
				}
				return first(tt.status, headers)(n, req)
			})
			r.getTogether(4, site)
			assert.Equal(t, tt.want, r.Times(), headers)
		})
	}
}

func TestTheEndOfAHoldReleasesNoBurstAndOtherHostsGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var holds []string
		r := newRig(t, httplimit.Config{Rate: perSecond(10), Burst: 50, MaxAttempts: 1, OnHold: func(req *http.Request, d time.Duration) {
			holds = append(holds, fmt.Sprint(req.URL.Host, " ", d))
		}}, first(429, "Retry-After: 5"))
		assert.Equal(t, 429, r.get(site))
		r.get("http://b.test/")
		r.getTogether(3, site)
		assert.Equal(t, ms(0, 0, 5000, 5100, 5200), r.Times())
		assert.Equal(t, []string{"a.test 5s"}, holds)
	})
}

func TestRetriesPayTheLimitAndTheLastRefusalIsAResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: ticker.Per(1, 3*time.Second)}, always(429, "Retry-After: 0"))
		assert.Equal(t, 429, r.get(site))
		assert.Equal(t, ms(0, 3000, 6000), r.Times())
	})
}

func TestWithNoWaitNamedARetryBacksOffWithJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gaps := map[time.Duration]bool{}
		for range 20 {
			r := newRig(t, httplimit.Config{Rate: ticker.Unlimited()}, always(429, "Retry-After: soon"))
			r.get(site)
			times := r.Times()
			assert.InDelta(t, 750*time.Millisecond, times[1], float64(250*time.Millisecond))
			assert.InDelta(t, 1500*time.Millisecond, times[2]-times[1], float64(500*time.Millisecond))
			gaps[times[1]] = true
		}
		assert.Greater(t, len(gaps), 10)
	})
}

func TestARefusalIsReturnedAtOnceIfItsRetryWouldPassTheDeadline(t *testing.T) {
	for name, tt := range map[string]struct {
		rate   ticker.Rate
		answer func(int, *http.Request) *http.Response
	}{
		"the rate":  {perSecond(1), first(429, "Retry-After: 0")},
		"a hold":    {ticker.Unlimited(), first(429, "Retry-After: 1")},
		"a backoff": {ticker.Unlimited(), first(429, "")},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, httplimit.Config{Rate: tt.rate}, tt.answer)
			resp, err := (&http.Client{Transport: r, Timeout: 40 * time.Millisecond}).Get(site)
			require.NoError(t, err, name)
			require.NoError(t, resp.Body.Close())
			assert.Equal(t, 429, resp.StatusCode, name)
			assert.Zero(t, r.Now(), name)
		})
	}
}

func TestAHoldTurnsAwayThoseWhoCanNoLongerMakeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: perSecond(1), MaxAttempts: 1}, func(int, *http.Request) *http.Response {
			time.Sleep(100 * time.Millisecond)
			return response(429, "Retry-After: 30")
		})
		go r.get(site)
		synctest.Wait()
		_, err := r.do(httptest.NewRequestWithContext(within(t, 5*time.Second), http.MethodGet, site, nil))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 100*time.Millisecond, r.Now())
	})
}

func TestACancelledRequestSpendsNoPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: perSecond(1)}, nil)
		r.get(site)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(500*time.Millisecond, cancel)
		for range 2 { // while it waits, and before it begins
			sent := newBody("x")
			_, err := r.do(httptest.NewRequestWithContext(ctx, http.MethodPost, site, sent))
			require.ErrorIs(t, err, context.Canceled)
			assert.True(t, sent.closed)
		}
		r.get(site)
		assert.Equal(t, ms(0, 1000), r.Times())
	})
}

func TestAnErrorFromBaseIsNotRetried(t *testing.T) {
	calls, errBroken := 0, errors.New("broken")
	transport, err := httplimit.NewTransport(httplimit.Config{Rate: ticker.Unlimited(), Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
		calls++
		return nil, errBroken
	})})
	require.NoError(t, err)
	_, err = transport.RoundTrip(httptest.NewRequest(http.MethodGet, site, nil))
	require.ErrorIs(t, err, errBroken)
	assert.Equal(t, 1, calls)
}

func TestSetRateRetimesThoseWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: ticker.Per(1, time.Hour)}, nil)
		var wg sync.WaitGroup
		wg.Go(func() { r.getTogether(3, site) })
		synctest.Wait()
		require.ErrorIs(t, r.SetRate(ticker.Rate{}), ticker.ErrInvalid)
		require.NoError(t, r.SetRate(perSecond(10)))
		wg.Wait()
		assert.Equal(t, ms(0, 100, 200), r.Times())
		assert.Equal(t, perSecond(10), r.Rate("a.test"))
	})
}

func TestALowerRateKeepsAnIdleKeyUntilItHasRefilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: perSecond(10)}, nil)
		r.get(site)
		require.NoError(t, r.SetRate(perSecond(1)))
		time.Sleep(500 * time.Millisecond)
		r.get(site)
		assert.Equal(t, ms(0, 1000), r.Times())
	})
}

func TestTheQuotaIsSharedByKeysAndBothLimitsHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quota, err := ticker.NewWindow(3, time.Second)
		require.NoError(t, err)
		r := newRig(t, httplimit.Config{Rate: perSecond(10), Quota: quota}, nil)
		for _, host := range []string{"b", "c", "d"} {
			r.get("http://" + host + ".test/")
		}
		r.getTogether(3, site) // the window lets all three go at 1 s
		assert.Equal(t, ms(0, 0, 0, 1000, 1100, 1200), r.Times())

		_, err = r.do(httptest.NewRequestWithContext(within(t, 200*time.Millisecond), http.MethodGet, site, nil))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "quota")
	})
}

func TestIdleKeysAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport, err := httplimit.NewTransport(httplimit.Config{Rate: perSecond(1), Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
			return response(200, ""), nil
		})})
		require.NoError(t, err)
		r, req, before := rig{Transport: transport}, httptest.NewRequest(http.MethodGet, site, nil), heaptest.Live()
		for i := range 20_000 {
			req.URL.Host = strconv.Itoa(i)
			_, err := r.do(req)
			require.NoError(t, err)
			time.Sleep(10 * time.Millisecond)
		}
		assert.Less(t, heaptest.Live()-before, int64(500<<10), "all the keys would take 6 MB")
		runtime.KeepAlive(transport)
	})
}
