package httplimit

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// statusOverloaded is not standard; some APIs send it for a 503.
const statusOverloaded = 529

// A Verdict is what a response means for the limit. The zero Verdict is an
// ordinary answer, which is returned to the caller and changes nothing.
type Verdict struct {
	// Refused says that the server turned the request away because it is getting
	// too many. With Adaptive, that slows the key.
	Refused bool

	// Retry sends the request again, whatever its method, if attempts remain and
	// its body can be sent again.
	Retry bool

	// Wait holds the key: none of its requests is sent for that long, up to
	// MaxWait, whether or not this one was refused. If Wait is zero or less, the
	// key is not held, and a request that is retried backs off by itself.
	Wait time.Duration
}

// judge returns the transport's own verdict on resp. current says whether the
// quotas that it reports are the latest news.
func judge(req *http.Request, resp *http.Response, reported []allowance, current bool) Verdict {
	reset, exhausted := usedUp(reported)
	wait, named := namedWait(resp.Header)
	if !named && exhausted {
		wait = max(reset, 0)
		if reset == 0 { // rounded down, so it is some time within the next second
			wait = rounding
		}
	}
	var safe bool
	switch status := resp.StatusCode; {
	case status == http.StatusTooManyRequests, status == http.StatusForbidden && (wait > 0 || exhausted):
		safe = true // the server did not act on the request
	case status == http.StatusServiceUnavailable, status == statusOverloaded:
		safe = safeToRepeat(req)
	case current: // here a Retry-After is about one resource, as on a 202, and not about the limit
		return Verdict{Wait: max(reset, 0)}
	default:
		return Verdict{}
	}
	advice := cmp.Or(resp.Header.Get("X-Should-Retry"), resp.Header.Get("Stripe-Should-Retry"))
	if advised, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(advice))); err == nil {
		safe = advised
	}
	return Verdict{Refused: true, Retry: safe, Wait: wait}
}

// safeToRepeat is the rule by which net/http repeats a request on a broken connection.
func safeToRepeat(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	_, key := req.Header["Idempotency-Key"]
	_, xKey := req.Header["X-Idempotency-Key"]
	return key || xKey
}
