package httplimit_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
)

const emptyQuota = "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: "

// moreWaits goes on from waits.
var moreWaits = []struct {
	status  int
	headers string
	want    time.Duration
}{
	{429, "X-Ms-Retry-After-Ms: 120", 120 * time.Millisecond},
	{429, "X-Ms-Retry-After-Ms: 120 | Retry-After: 1", 120 * time.Millisecond},
	{503, "X-Amz-Retry-After: 1500", 1500 * time.Millisecond},
	{429, dated + "Retry-After: 2026-03-03T10:00:05Z", 5 * time.Second},
	{429, "Retry-After: 30s", 30 * time.Second},
	{429, "Retry-After: 1m30s", 90 * time.Second},
	{429, "Retry-After: 250ms", 250 * time.Millisecond},
	{429, "Retry-After: 2 Minutes", 2 * time.Minute},
	{429, "Retry-After: -30s", none},
	{429, dated + "Retry-After: Tue, 03 Mar 2026 10:00:30 UTC", 30 * time.Second},
	{429, dated + "Retry-After: Tue, 03 Mar 2026 10:00:30 +0000", 30 * time.Second},
	{429, dated + "Retry-After: Tue, 3 Mar 2026 05:00:30 -0500", 30 * time.Second},
	{429, dated + "Retry-After: 2026-03-03 10:00:30 +0000 UTC", 30 * time.Second},
	{429, dated + "Retry-After: Tue, 03 Mar 2026 15:30:30 IST", none}, // three zones have that name
	{429, "Date: Tue, 03 Mar 2026 10:00:00 UTC | Retry-After: Tue, 03 Mar 2026 10:00:30 GMT", 30 * time.Second},
	{429, emptyQuota + "30s", 30 * time.Second},
	{429, dated + emptyQuota + "Tue, 03 Mar 2026 10:00:07 +0000", 7 * time.Second},

	{429, `RateLimit: "default";a=0;w=30`, 30 * time.Second},
	{200, `RateLimit: "default";a=50;w=30`, none},
	{200, `RateLimit: "Default"; R=0; T=4; pk=:cHsdsRa894==:`, 4 * time.Second},
	{200, `RateLimit: "say \"a,b\";r=0;t=5";r=1;t=30`, none},
	{200, "RateLimit-Remaining: 0.4 | RateLimit-Reset: 3", 3 * time.Second},

	{429, dated + emptyQuota + "2026-03-03T10:00:40Z", 40 * time.Second},
	{429, dated + emptyQuota + "2026-03-03T11:00:40.5+01:00", 40500 * time.Millisecond},
	{429, dated + emptyQuota + "2026-03-03T10:01Z", time.Minute},
	{429, dated + emptyQuota + "Tue, 03 Mar 2026 10:00:07 GMT", 7 * time.Second},
	{429, dated + emptyQuota + "tomorrow", none},
	{429, dated + emptyQuota + "2678400", 31 * 24 * time.Hour},
	{429, dated + emptyQuota + "99999999999999999999999", forever},
	{429, "Date: Sat, 01 Jan 2000 00:00:00 GMT | " + emptyQuota + "946684860", time.Minute},
	{429, "Date: Sat, 01 Jan 2000 00:00:00 GMT | " + emptyQuota + "946684860000", time.Minute},

	{429, dated + "X-Rate-Limit-Remaining: 42 | X-Rate-Limit-Reset: 1772532300 | X-User-Limit-24hour-Remaining: 0 | X-User-Limit-24hour-Reset: 1772539200", 2 * time.Hour},
	{429, dated + "X-Rate-Limit-Remaining: 0 | X-Rate-Limit-Reset: 1772532300 | X-App-Limit-24hour-Remaining: 0 | X-App-Limit-24hour-Reset: 1772539200", 2 * time.Hour},
	{429, dated + "X-Rate-Limit-Remaining: 0 | X-Rate-Limit-Reset: 1772532300 | X-App-Limit-24hour-Remaining: 9 | X-App-Limit-24hour-Reset: 1772539200", 5 * time.Minute},

	{200, "Age: 0 | " + emptyQuota + "45", 45 * time.Second},
	{200, "Age: 90 | " + emptyQuota + "45", none},
	{200, "X-From-Cache: 1 | " + emptyQuota + "45", none},
}

func TestEachHeaderGivesItsWaitAndHoldsTheKeyForIt(t *testing.T) {
	for _, tt := range append(moreWaits, waits...) {
		synctest.Test(t, func(t *testing.T) {
			got, ok := httplimit.RetryAfter(response(tt.status, tt.headers))
			assert.Equal(t, tt.want != none, ok, tt.headers)
			assert.Equal(t, max(tt.want, 0), got, tt.headers)

			const maxWait = 24 * time.Hour
			r := newRig(t, httplimit.Config{Rate: perSecond(10), Burst: 2, MaxAttempts: 1, MaxWait: maxWait}, first(tt.status, tt.headers))
			r.get(site)
			r.get(site)
			assert.Equal(t, min(got, maxWait), r.Now(), tt.headers)
		})
	}
}

// Allocations stand in for time: each reading of the policies makes some.
func TestManyQuotasInOneHeaderShareOneReadingOfThePolicies(t *testing.T) {
	allocations := func(quotas int) float64 {
		resp := response(200, "RateLimit: "+strings.Repeat(`"token-bucket";r=1;t=1,`, quotas)+` | RateLimit-Policy: "Other";q=1;w=1`)
		return testing.AllocsPerRun(1, func() { httplimit.RetryAfter(resp) })
	}
	assert.Less(t, allocations(1000), allocations(10)+50)
}

// Whatever two responses say, no request waits for longer than MaxWait, no key is held for more
// than a day, and none passes its rate.
func FuzzQuotaHeaders(f *testing.F) {
	for _, tt := range moreWaits {
		f.Add(tt.headers, `RateLimit: "token-bucket";r=3;t=0 | RateLimit-Policy: "token-bucket";q=1;w=99999999999999999999`)
		f.Add("RateLimit-Remaining: 99999999999999999999 | RateLimit-Reset-After: 99999999999999999999", tt.headers)
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, httplimit.Config{Rate: perSecond(10), Spread: true}, func(n int, _ *http.Request) *http.Response {
				return response(200, []string{a, b}[n%2])
			})
			for range 4 {
				_, err := r.do(getWithin(t, time.Minute+1))
				if held := (*httplimit.HeldError)(nil); errors.As(err, &held) {
					require.LessOrEqual(t, time.Until(held.Until), 24*time.Hour)
					time.Sleep(time.Until(held.Until))
					_, err = r.do(getWithin(t, time.Minute+1))
				}
				require.NoError(t, err)
				require.Positive(t, r.Rate("a.test").PerSecond())
			}
			require.GreaterOrEqual(t, r.Now(), 300*time.Millisecond)
		})
	})
}
