package httplimit

import (
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/drip/drip/internal/pace"
)

// RetryAfter returns how long resp asks its client to wait, and whether it asks
// at all. It takes the first of these that makes sense:
//
//   - Retry-After-Ms
//   - Retry-After, as seconds, whole or not, or as an HTTP date
//   - a quota with nothing remaining, and its reset: the RateLimit header of the
//     IETF drafts, or the Remaining and Reset or Reset-After headers that begin
//     with RateLimit-, X-RateLimit- or X-Rate-Limit-
//
// So a success can ask for a wait too. Dates and Unix times are measured against
// the Date header if there is one, since the two clocks differ. The wait is never
// negative, but may be as large as a Duration can be: bound it before you sleep.
func RetryAfter(resp *http.Response) (time.Duration, bool) {
	if resp == nil {
		return 0, false
	}
	h := resp.Header
	if wait, ok := span(h.Get("Retry-After-Ms"), time.Millisecond); ok {
		return wait, true
	}
	if wait, ok := span(h.Get("Retry-After"), time.Second); ok {
		return wait, true
	}
	if date, err := http.ParseTime(strings.TrimSpace(h.Get("Retry-After"))); err == nil {
		return until(date, h), true
	}
	return quotaReset(h)
}

// quotaHeaders are the families of headers that count a quota, in canonical form.
var quotaHeaders = []struct{ remaining, resetAfter, reset string }{
	{"Ratelimit-Remaining", "Ratelimit-Reset-After", "Ratelimit-Reset"},
	{"X-Ratelimit-Remaining", "X-Ratelimit-Reset-After", "X-Ratelimit-Reset"},
	{"X-Rate-Limit-Remaining", "X-Rate-Limit-Reset-After", "X-Rate-Limit-Reset"},
}

// quotaReset returns the wait for a quota that is used up.
func quotaReset(h http.Header) (time.Duration, bool) {
	if wait, ok := draftReset(h.Values("Ratelimit")); ok {
		return wait, true
	}
	for _, names := range quotaHeaders {
		if !isZero(h.Get(names.remaining)) {
			continue
		}
		if wait, ok := span(h.Get(names.resetAfter), time.Second); ok {
			return wait, true
		}
		if wait, ok := reset(h.Get(names.reset), h); ok {
			return wait, true
		}
	}
	return 0, false
}

// reset reads a Reset header. Servers put a wait there, or a Unix time in seconds
// or milliseconds, and only the size tells which: 10⁹ seconds is 31 years.
func reset(text string, h http.Header) (time.Duration, bool) {
	n, ok := number(text)
	if n < 1e9 {
		return duration(n, time.Second), ok
	}
	unit := time.Second
	if n >= 1e12 {
		unit = time.Millisecond
	}
	return until(time.Unix(0, 0).Add(duration(n, unit).Round(time.Millisecond)), h), true
}

var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// draftReset reads the RateLimit header in both of its forms, and returns the
// longest wait among the policies that are used up:
//
//	limit=100, remaining=0, reset=9
//	"minute";r=0;t=30, "day";r=900;t=3600
func draftReset(lines []string) (longest time.Duration, found bool) {
	if len(lines) == 0 {
		return 0, false
	}
	consider := func(remaining, reset string) {
		if wait, ok := span(reset, time.Second); ok && isZero(remaining) {
			longest, found = max(longest, wait), true
		}
	}
	text := quoted.ReplaceAllString(strings.ToLower(strings.Join(lines, ",")), "")
	consider(parameter(text, "remaining"), parameter(text, "reset"))
	for policy := range strings.SplitSeq(text, ",") {
		consider(parameter(policy, "r"), parameter(policy, "t"))
	}
	return longest, found
}

func parameter(list, name string) string {
	for pair := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ';' }) {
		if key, value, _ := strings.Cut(pair, "="); strings.TrimSpace(key) == name {
			return value
		}
	}
	return ""
}

// until returns how long it is from the response's date to t.
func until(t time.Time, h http.Header) time.Duration {
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(t.Sub(now), 0)
}

func span(text string, unit time.Duration) (time.Duration, bool) {
	n, ok := number(text)
	return duration(n, unit), ok
}

func duration(n float64, unit time.Duration) time.Duration {
	if nanos := math.Round(n * float64(unit)); nanos < float64(pace.Never) {
		return time.Duration(nanos)
	}
	return pace.Never
}

func isZero(text string) bool {
	n, ok := number(text)
	return ok && n == 0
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
