package httplimit

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/drip/drip/internal/pace"
)

// RetryAfter returns how long resp asks its client to wait, and whether it asks
// at all. It takes the first of these that makes sense:
//
//   - Retry-After-Ms, X-Ms-Retry-After-Ms or X-Amz-Retry-After, as milliseconds
//   - Retry-After, as seconds, whole or not, as a span such as 30s, or as a date
//   - the latest reset among the quotas that have nothing remaining
//
// Quotas are read from the RateLimit header of the IETF drafts, and from the
// Remaining and Reset or Reset-After headers that begin with RateLimit-,
// X-RateLimit-, X-Rate-Limit-, X-User-Limit-24hour- or X-App-Limit-24hour-. They
// are not read from a response that came out of a cache. A Reset is a wait, a date,
// or a Unix time: in seconds from 10⁸, and in milliseconds from 10¹¹. Headers such
// as X-RateLimit-Reset-Requests are not read, since they say when a quota is full
// again, and not when the next request may go.
//
// So a success can ask for a wait too. Dates and Unix times are measured against
// the Date header if there is one, since the two clocks differ. The wait is never
// negative, but may be as large as a Duration can be: bound it before you sleep.
func RetryAfter(resp *http.Response) (time.Duration, bool) {
	if resp == nil {
		return 0, false
	}
	if wait, ok := namedWait(resp.Header); ok {
		return wait, true
	}
	reset, ok := usedUp(allowances(resp.Header))
	return max(reset, 0), ok
}

// namedWait reads Retry-After and its kin.
func namedWait(h http.Header) (time.Duration, bool) {
	for _, name := range []string{"Retry-After-Ms", "X-Ms-Retry-After-Ms", "X-Amz-Retry-After"} {
		if wait, ok := span(h.Get(name), time.Millisecond); ok {
			return wait, true
		}
	}
	if wait, ok := span(h.Get("Retry-After"), time.Second); ok {
		return wait, true
	}
	if at, ok := date(h.Get("Retry-After")); ok {
		return max(until(at, h), 0), true
	}
	return 0, false
}

// until returns how long it is from the response's date to t.
func until(t time.Time, h http.Header) time.Duration {
	now, ok := date(h.Get("Date"))
	if !ok {
		now = time.Now()
	}
	return t.Sub(now)
}

// otherDates are the layouts that servers use beside HTTP's three. None takes a zone
// by its name alone, since package time would read one that it does not know as UTC.
var otherDates = []string{
	"Mon, 2 Jan 2006 15:04:05 GMT", "Mon, 2 Jan 2006 15:04:05 UTC", "Mon, 2 Jan 2006 15:04:05 -0700",
	time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05-0700",
	"2006-01-02 15:04:05 UTC", "2006-01-02 15:04:05 -0700", "2006-01-02 15:04:05 -0700 MST",
}

func date(text string) (time.Time, bool) {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, false
	}
	t, err := http.ParseTime(text)
	for _, layout := range otherDates {
		if err != nil {
			t, err = time.Parse(layout, text)
		}
	}
	return t, err == nil
}

// shortUnits turns "2 minutes" into what time.ParseDuration reads.
var shortUnits = strings.NewReplacer(" ", "", "seconds", "s", "second", "s", "minutes", "m", "minute", "m", "hours", "h", "hour", "h")

// span reads a number of the given unit, or a span that names its own, such as "1m30s".
func span(text string, unit time.Duration) (time.Duration, bool) {
	if n, ok := number(text); ok || text == "" {
		return duration(n, unit), ok
	}
	d, err := time.ParseDuration(shortUnits.Replace(strings.ToLower(text)))
	return d, err == nil && d >= 0
}

func duration(n float64, unit time.Duration) time.Duration {
	if nanos := math.Round(n * float64(unit)); nanos < float64(pace.Never) {
		return time.Duration(nanos)
	}
	return pace.Never
}

// number reads digits with an optional fraction. ParseFloat alone would also take signs and "NaN".
func number(text string) (float64, bool) {
	text = strings.TrimSpace(text)
	if text == "" || strings.TrimLeft(text, "0123456789.") != "" {
		return 0, false
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil || math.IsInf(n, 1)
}
