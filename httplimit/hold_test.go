package httplimit_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

// A reply is a 200, and how long it takes to come.
type reply struct {
	takes   time.Duration
	headers string
}

// script gives the replies in order, and then ones that say nothing.
func script(replies ...reply) func(int, *http.Request) *http.Response {
	return func(n int, _ *http.Request) *http.Response {
		if n > len(replies) {
			return response(200, "")
		}
		time.Sleep(replies[n-1].takes)
		return response(200, replies[n-1].headers)
	}
}

func left(n, seconds int) string {
	return fmt.Sprintf("RateLimit-Remaining: %d | RateLimit-Reset: %d", n, seconds)
}

func TestOnlyAQuotaThatIsCurrentHoldsTheKey(t *testing.T) {
	const earlier = "Date: Tue, 03 Mar 2026 09:00:00 GMT | "
	for name, tt := range map[string]struct {
		first, second reply
		held          bool
	}{
		"the latest news":               {reply{0, left(50, 30)}, reply{0, left(0, 30)}, true},
		"served last though sent first": {reply{time.Second, left(0, 30)}, reply{0, left(1, 30)}, true},
		"overtaken by a new window":     {reply{time.Second, left(0, 30)}, reply{0, left(99, 60)}, false},
		"from a cache":                  {reply{}, reply{0, "Age: 40 | " + left(0, 30)}, false},
		"dated before the last report":  {reply{0, dated + left(50, 30)}, reply{0, earlier + left(0, 30)}, false},
		"a clock that was set back":     {reply{0, dated + left(50, 0)}, reply{0, earlier + left(0, 30)}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			held := false
			r := newRig(t, httplimit.Config{Rate: perSecond(10), OnHold: func(*http.Request, time.Duration) { held = true }}, script(tt.first, tt.second))
			r.getTogether(2, site)
			assert.Equal(t, tt.held, held, name)
			r.get(site)
			assert.Equal(t, tt.held, r.Now() >= 30*time.Second, name)
		})
	}
}

func TestALaterHoldNeverShortensOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: perSecond(10), Burst: 2, MaxAttempts: 1}, func(n int, _ *http.Request) *http.Response {
			time.Sleep(time.Duration(n) * time.Second)
			return response(429, map[int]string{1: "Retry-After: 30", 2: "Retry-After: 1"}[n])
		})
		r.getTogether(2, site)
		r.get(site)
		assert.Equal(t, ms(0, 0, 31_000), r.Times())
	})
}

func TestAChangeOfRateDuringAHoldReleasesNoBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: ticker.Unlimited(), Burst: 50, MaxAttempts: 1}, first(429, "Retry-After: 5"))
		r.get(site)
		require.NoError(t, r.SetRate(perSecond(10)))
		r.getTogether(3, site)
		assert.Equal(t, ms(0, 5000, 5100, 5200), r.Times())
	})
}

func TestEveryRequestInALongLineIsSentThoughEachHoldsTheKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 10_000
		r := newRig(t, httplimit.Config{Rate: perSecond(10), MaxAttempts: 1}, always(429, "Retry-After: 1"))
		req := getWithin(t, 3*time.Hour)
		var wg sync.WaitGroup
		for range n {
			wg.Go(func() { must(r.do(req)) })
		}
		wg.Wait()
		assert.Equal(t, (n-1)*time.Second, r.Now())
	})
}
