package httplimit_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

// redirecting sends requests for the site's front page to b.test, which answers with then.
func redirecting(status int, headers string, then int) func(int, *http.Request) *http.Response {
	return func(_ int, req *http.Request) *http.Response {
		resp := response(then, "")
		if req.URL.String() == site {
			resp = response(status, "Location: http://b.test/ | "+headers)
		}
		resp.Request = req
		return resp
	}
}

func TestARedirectIsFollowedAfterTheWaitThatItNames(t *testing.T) {
	for _, status := range []int{301, 302, 303, 307, 308} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, httplimit.Config{Rate: ticker.Unlimited()}, redirecting(status, "Retry-After: 10", 200))
			time.AfterFunc(time.Second, func() {
				r.get(site + "other")
				r.get("http://b.test/other")
			})
			require.NoError(t, check(r, request("GET")))
			assert.Equal(t, ms(0, 1000, 1000, 10_000), r.Times(), "no other request waits")
		})
	}
}

func TestARedirectWhoseWaitIsTooLongFailsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: ticker.Unlimited()}, redirecting(307, "Retry-After: 3600", 200))
		assert.Equal(t, "throttled 1h0m0s", mark(check(r, request("POST"))))

		r = newRig(t, httplimit.Config{Rate: ticker.Unlimited()}, redirecting(307, "Retry-After: 10", 200))
		err := check(r, request("GET").WithContext(within(t, time.Second)))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, "throttled 10s", mark(err))
		assert.Zero(t, r.Now())
	})
}

// A pool repeats a Throttled job without counting the attempt.
func TestAPostThatTheServerActedOnIsNotThrottled(t *testing.T) {
	for _, tt := range []struct {
		method string
		answer func(int, *http.Request) *http.Response
		want   string
	}{
		{"POST", redirecting(303, "", 429), "unmarked"},
		{"POST", redirecting(303, "Retry-After: 3600", 200), "unmarked"},
		{"POST", redirecting(307, "", 429), "throttled 0s"},
		{"GET", redirecting(303, "", 429), "throttled 0s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, httplimit.Config{Rate: ticker.Unlimited()}, tt.answer)
			assert.Equal(t, tt.want, mark(check(r, request(tt.method))))
		})
	}
}
