package httplimit_test

import (
	"math"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
)

const (
	dated                 = "Date: Tue, 03 Mar 2026 10:00:00 GMT | " // Unix time 1772532000
	none    time.Duration = -1
	forever time.Duration = math.MaxInt64
)

var waits = []struct {
	status  int
	headers string
	want    time.Duration
}{
	{429, "Retry-After: 7", 7 * time.Second},
	{503, "Retry-After: 120", 2 * time.Minute},
	{529, "Retry-After: 4", 4 * time.Second},
	{403, "Retry-After: 60", time.Minute},
	{429, "Retry-After: 0", 0},
	{429, "Retry-After: 2.0", 2 * time.Second},
	{429, "retry-after:  3 ", 3 * time.Second},
	{429, dated + "Retry-After: Tue, 03 Mar 2026 10:00:30 GMT", 30 * time.Second},
	{429, dated + "Retry-After: Tuesday, 03-Mar-26 10:00:30 GMT", 30 * time.Second},
	{429, dated + "Retry-After: Tue Mar  3 10:00:30 2026", 30 * time.Second},
	{429, dated + "Retry-After: Tue, 03 Mar 2026 09:59:00 GMT", 0},
	{429, "Retry-After: Sat, 01 Jan 2000 00:00:10 GMT", 10 * time.Second}, // by our own clock
	{429, "Retry-After-Ms: 350 | Retry-After: 1", 350 * time.Millisecond},
	{429, "Retry-After-Ms: soon | Retry-After: 1", time.Second},
	{429, "Retry-After: 2 | X-RateLimit-Remaining-Requests: 0 | X-RateLimit-Reset-Requests: 6m0s", 2 * time.Second},
	{429, "X-RateLimit-Remaining-Requests: 0 | X-RateLimit-Reset-Requests: 6m0s", none}, // until full, not until the next call
	{429, "Retry-After: 2 | RateLimit-Remaining: 0 | RateLimit-Reset: 20", 2 * time.Second},

	{403, dated + "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 1772532900", 15 * time.Minute},
	{403, dated + "X-RateLimit-Remaining: 4000 | X-RateLimit-Reset: 1772532900", none},
	{200, dated + "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 1772532045", 45 * time.Second},
	{200, dated + "X-RateLimit-Remaining: 12 | X-RateLimit-Reset: 1772532045", none},
	{429, dated + "X-Rate-Limit-Remaining: 0 | X-Rate-Limit-Reset: 1772532300", 5 * time.Minute},
	{429, dated + "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 1772532001500", 1500 * time.Millisecond},
	{429, dated + "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 1772532001.123", 1123 * time.Millisecond},
	{429, dated + "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 1772531000", 0},
	{429, dated + "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 30", 30 * time.Second},
	{429, "X-RateLimit-Remaining: 0 | X-RateLimit-Reset-After: 1.25", 1250 * time.Millisecond},
	{429, "RateLimit-Remaining: 0 | RateLimit-Reset: 20", 20 * time.Second},
	{429, "RateLimit: limit=100, remaining=0, reset=9", 9 * time.Second},
	{429, `RateLimit: "default";r=0;t=30`, 30 * time.Second},
	{200, `RateLimit: "default";r=50;t=30`, none},
	{200, `RateLimit: "minute"; r=0; t=30, "day"; r=900; t=3600`, 30 * time.Second},
	{200, `RateLimit: "minute";r=0;t=30 | RateLimit: "hour";r=0;t=600`, 10 * time.Minute},
	{200, `RateLimit: "a;r=0;t=5,";r=1;t=30`, none},

	{403, "", none},
	{429, "", none},
	{429, "X-RateLimit-Remaining: 0", none},
	{429, "X-RateLimit-Reset: 30", none},
	{429, "Retry-After: soon", none},
	{429, "Retry-After: -5", none},
	{429, "Retry-After: NaN", none},
	{429, "Retry-After: Inf", none},
	{429, "Retry-After: 1.2.3", none},
	{429, "Retry-After: 9223372037", forever},
	{429, "Retry-After: " + strings.Repeat("9", 400), forever},
	{429, "Retry-After: Fri, 31 Dec 9999 23:59:59 GMT", forever},
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, tt := range waits {
			got, ok := httplimit.RetryAfter(response(tt.status, tt.headers))
			assert.Equal(t, tt.want != none, ok, tt.headers)
			assert.Equal(t, max(tt.want, 0), got, tt.headers)
		}
	})
}

func TestRetryAfterTakesWhatAFailedCallReturns(t *testing.T) {
	for _, resp := range []*http.Response{nil, {}} {
		_, ok := httplimit.RetryAfter(resp)
		assert.False(t, ok)
	}
}

func FuzzRetryAfter(f *testing.F) {
	for _, tt := range waits {
		f.Add(tt.headers)
	}
	f.Fuzz(func(t *testing.T, headers string) {
		wait, ok := httplimit.RetryAfter(response(429, headers))
		require.GreaterOrEqual(t, wait, time.Duration(0))
		require.True(t, ok || wait == 0)
	})
}
