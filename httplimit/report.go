package httplimit

import (
	"cmp"
	"slices"
	"time"
)

// rounding is how far off a time in whole seconds can be.
const rounding = time.Second

// A report is the tightest allowance in a response, with what is needed to tell
// whether another report is newer. Requests are numbered in the order sent.
type report struct {
	allowance
	arrived  time.Duration
	date     time.Time // the response's; zero if it has none
	request  int64     // the last request whose answer it takes into account
	sent     int64     // the last request sent before it arrived
	inFlight int64     // the other requests that had no answer when it arrived
}

// tightest returns the allowance that permits the slowest pace, given requests
// that have yet to be counted against it. Keeping to that pace keeps to them all.
func tightest(all []allowance, inFlight int64) (a allowance, ok bool) {
	all = slices.DeleteFunc(slices.Clone(all), func(a allowance) bool { return a.reset < 0 })
	if len(all) == 0 {
		return allowance{}, false
	}
	gap := func(a allowance) time.Duration {
		return cmp.Or(a.refill, a.reset/time.Duration(max(a.remaining-inFlight, 0)+1))
	}
	return slices.MaxFunc(all, func(a, b allowance) int {
		return cmp.Or(cmp.Compare(gap(a), gap(b)), cmp.Compare(b.remaining, a.remaining))
	}), true
}

// supersedes reports whether the server made r after old, which arrived first.
//
// That is usually so if r's request was sent later. But requests that were in
// flight together may have been served in any order. If that can account for the
// difference between the two counts, the lower count is the later one.
func (r *report) supersedes(old *report) bool {
	fall := old.remaining - r.remaining
	backdated := !r.date.IsZero() && old.date.Sub(r.date) > rounding
	switch {
	case backdated && r.arrived-old.arrived <= old.reset: // from a cache that does not say so
		return false
	case r.request <= old.sent && max(fall, -fall) <= old.inFlight:
		return fall > 0
	}
	return r.request > old.request
}
