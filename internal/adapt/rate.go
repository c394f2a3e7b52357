// Package adapt searches for what a server can take. A search is plain data: its
// owner supplies the time and the locking.
package adapt

import (
	"math"
	"time"

	"github.com/drip/drip/internal/pace"
)

// The constants of a search for a rate, chosen in the simulations that test it.
const (
	usualBurst = 48    // so many admitted before the first wave say little about the rate
	miscount   = 0.6   // requests by which an estimate may be too high,
	leastDoubt = 0.005 // and at least this share of it
	sameRate   = 0.15  // two rates that differ by this share of a climb count as one
	keptUp     = 16    // so many admitted in a row show that the server can keep up with a rate

	longestClimb = 240  // successes; a settled search has one refusal in about as many requests
	briskness    = 48   // successes in a climb, times the logarithm of its rise
	roundTrips   = 8    // the least that a climb takes, so that it cannot outrun its answers
	urgency      = 20   // the power by which an overdue climb speeds up
	steepestRise = 1.25 // for one success; the server's burst hides the first few past its limit
)

// A Rate looks for a server's limit.
//
// When a server refuses, its bucket is empty. So what it admitted between two
// waves of refusals, over the time between them, is at most its limit, and the
// rate that it refused is more. The search drops just under the first and climbs
// to the second: briskly if they are far apart, and slowly if they are close. If
// nothing is refused there either, the limit has risen, and the climb speeds up.
type Rate struct {
	ceiling pace.Rate
	floor   float64 // like rate, in requests a second
	rate    float64

	sent   int64
	wave   wave
	climb  climb
	strays strays
}

// A wave is the refusals that one excess brings: those of the requests already on
// their way, and any that follow with nothing admitted in between.
type wave struct {
	first    Departure
	end      int64 // the last request sent before its latest cut
	refusals int64
	excused  int64   // refusals since it, which were taken for strays
	admitted float64 // between the wave before and this one
	halvings int     // of the rate, while the server admitted nothing
}

// A climb is the way up from the cut that a wave began with.
type climb struct {
	rate float64 // where it has got to
	rise float64 // the logarithm of the refused rate over the one it began at
	done float64 // the share of the rise that is behind it
}

// A Departure is how things stood when a request was sent.
type Departure struct {
	seq    int64 // from 1
	at     time.Duration
	rate   float64
	waited bool // the rate held it back, or turned another away
}

// NewRate returns a search that starts at the ceiling, and never falls below one
// request in longestGap.
func NewRate(ceiling pace.Rate, longestGap time.Duration) *Rate {
	return &Rate{ceiling: ceiling, floor: 1 / longestGap.Seconds(), rate: ceiling.PerSecond()}
}

// Depart records that a request is sent. waited says that the rate held it back.
func (s *Rate) Depart(now time.Duration, waited bool) Departure {
	s.sent++
	return Departure{s.sent, now, s.rate, waited}
}

// Refused slows down and reports true, unless d was sent before the last time that it
// did, or the refusal is taken for a stray: one that has nothing to do with the rate.
func (s *Rate) Refused(d Departure) bool {
	switch w := &s.wave; {
	case d.seq <= w.end:
		w.refusals++
		return false
	case d.seq == w.end+1 && w.end > 0:
		// The server may be down, or waiting for its next window, which says nothing of
		// its limit. So the climb stays where it is, and goes on from the next success.
		w.end, w.refusals, w.halvings = s.sent, w.refusals+1, w.halvings+1
		s.set(s.rate / 2)
	case s.strays.excuse():
		w.excused++
		return false
	default:
		admitted := float64(max(d.seq-max(w.first.seq, 1)-w.refusals-w.excused, 0))
		under, over := s.bounds(d, admitted)
		over = max(over, s.strays.weigh(d.rate, admitted/max(d.at-w.first.at, 1).Seconds()))
		s.set(under)
		s.wave = wave{first: d, end: s.sent, refusals: 1, admitted: admitted}
		s.climb = climb{rate: s.rate, rise: max(math.Log(over/s.rate), leastDoubt)}
	}
	return true
}

// bounds returns rates just under and over the server's limit, when d begins a wave.
func (s *Rate) bounds(d Departure, admitted float64) (under, over float64) {
	last := s.wave
	if last.end == 0 {
		return s.rate * (admitted + 1) / (admitted + 1 + usualBurst), d.rate
	}
	elapsed := max(d.at-last.first.at, 1).Seconds()
	under, over = min((admitted+0.5)/elapsed, d.rate), max(d.rate, min(admitted/elapsed, last.first.rate))

	// A server with no burst saves nothing up while the rate is low, so the count falls
	// short of its limit. It gives itself away by refusing at the same rate each time.
	margin := s.climb.rise * sameRate
	if margin > leastDoubt && math.Abs(math.Log(d.rate/last.first.rate)) < margin {
		under = max(under, d.rate*math.Exp(-margin))
	}
	under *= 1 - max(miscount/float64(d.seq-last.end), leastDoubt)

	// An idle spell or an outage makes the count far too low. So a cut stops at half,
	// unless the last wave went deeper and next to nothing has been admitted since.
	deepest := s.rate / 2
	if admitted <= 2 {
		deepest = math.Ldexp(deepest, -last.halvings)
	}
	return max(under, deepest), over
}

// Served speeds up and reports true, if d's success is a reason to.
func (s *Rate) Served(d Departure) bool {
	s.strays.served()
	if !d.waited || d.seq <= s.wave.end || s.AtCeiling() {
		return false
	}
	c, step := &s.climb, 1/s.climbLength(float64(s.sent-d.seq+1))
	c.done += step
	s.set(c.rate * min(1+c.rise*step*max(1, math.Pow(c.done, urgency)), steepestRise))
	c.rate = s.rate
	return true
}

// climbLength returns how many successes the climb should take.
func (s *Rate) climbLength(inFlight float64) float64 {
	w := s.wave
	length := min(briskness/s.climb.rise, longestClimb)
	// A refusal at a rate that the server was keeping up with may be a stray, so that rate is soon tried again.
	if excess := s.climb.rise * w.admitted; excess < 2 && w.admitted >= keptUp {
		length = min(length, 2*w.admitted)
	}
	// A server that refuses many at a time is tried less often.
	length *= min(float64(w.refusals), inFlight)
	// One that counts in windows shows an excess only at the end of each, so the climb spans several.
	windows := min(4*w.admitted, longestClimb*float64(w.halvings))
	return max(length, windows, roundTrips*inFlight)
}

// SetCeiling changes the ceiling. A search that has found a lower limit stays there.
func (s *Rate) SetCeiling(r pace.Rate) {
	if s.AtCeiling() {
		s.rate = r.PerSecond()
	}
	s.ceiling = r
	s.set(s.rate)
}

func (s *Rate) set(rate float64) { s.rate = min(max(rate, s.floor), s.ceiling.PerSecond()) }

// AtCeiling reports whether the search knows of no limit below its ceiling.
func (s *Rate) AtCeiling() bool { return s.rate >= s.ceiling.PerSecond() }

// Pace returns the rate to keep to.
func (s *Rate) Pace() pace.Rate { return s.Rounded(10_000) }

// Rounded returns the rate, rounded down to a whole count of at least the given
// size in a second, or else in a longer span.
func (s *Rate) Rounded(count float64) pace.Rate {
	if s.AtCeiling() {
		return s.ceiling
	}
	span := time.Second
	for _, longer := range []time.Duration{time.Minute, time.Hour, 24 * time.Hour} {
		if s.rate*span.Seconds() < count {
			span = longer
		}
	}
	if n := s.rate * span.Seconds(); n >= 1 {
		return pace.Per(int64(min(n, 1<<62)), span)
	}
	return pace.Per(1, time.Duration(min(float64(time.Second)/s.rate, 1<<62)))
}
