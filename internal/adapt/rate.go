// Package adapt searches for what a server can take. A search is plain data: its
// owner supplies the time and the locking.
package adapt

import (
	"time"

	"github.com/drip/drip/internal/pace"
)

// The constants of a search. They aim at one refusal in about 250 requests once it has settled.
const (
	leastDoubt = 0.02
	firstDoubt = 0.5 // before there is an estimate at all

	usualBurst   = 48   // so many admitted before the first wave say little about the rate
	deepestCut   = 0.5  // of the rate, for a later wave; an idle spell makes an estimate far too low
	steepestRise = 1.25 // for one success; the server's burst hides the first few past its limit
	patience     = 5    // a climb takes patience/doubt successes,
	roundTrips   = 8    // and at least this many round trips, so that it cannot outrun its answers
)

// A Rate looks for a server's limit.
//
// When a server refuses, its bucket is empty. So what it admitted between two
// waves of refusals, over the time between them, is its rate, give or take one
// request. The search drops just under that estimate, by its doubt, and climbs
// back through it: briskly if the estimate rests on few requests, slowly if on
// many, and ever faster once the next wave is overdue.
type Rate struct {
	ceiling pace.Rate
	floor   float64 // like rate, in requests a second
	rate    float64

	sent     int64
	wave     Departure // the request whose refusal began the last wave
	waveEnd  int64     // the last request sent before that refusal came back
	refusals int64     // since the wave began, its first included
	doubt    float64   // in the estimate, as a share of it
	climbed  float64   // since the wave; at 1 the rate is as far over the estimate as it began under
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
	return &Rate{ceiling: ceiling, floor: 1 / longestGap.Seconds(), rate: ceiling.PerSecond(), doubt: leastDoubt}
}

// Depart records that a request is sent. waited says that the rate held it back.
func (s *Rate) Depart(now time.Duration, waited bool) Departure {
	s.sent++
	return Departure{s.sent, now, s.rate, waited}
}

// Refused slows down and reports true, unless d belongs to a wave that has done so already.
func (s *Rate) Refused(d Departure) bool {
	if d.seq <= s.waveEnd {
		s.refusals++
		return false
	}
	admitted := float64(max(d.seq-max(s.wave.seq, 1)-s.refusals, 0))
	if s.wave.seq == 0 {
		s.doubt = firstDoubt
		s.set(s.rate * (admitted + 1) / (admitted + 1 + usualBurst))
	} else {
		estimate := min((admitted+0.5)/(d.at-s.wave.at).Seconds(), d.rate)
		// Only requests sent since the last cut have tested the present rate. And a
		// rate far above the estimate means that the limit has moved.
		s.doubt = max(1/float64(d.seq-s.waveEnd), (1-estimate/d.rate)/4, leastDoubt)
		s.set(max(estimate*(1-s.doubt), s.rate*deepestCut))
	}
	s.wave, s.waveEnd, s.refusals, s.climbed = d, s.sent, 1, 0
	return true
}

// Served speeds up and reports true, if d's success is a reason to.
func (s *Rate) Served(d Departure) bool {
	if !d.waited || d.seq <= s.waveEnd || s.AtCeiling() {
		return false
	}
	inFlight := float64(s.sent - d.seq + 1)
	step := min(s.doubt/patience, 1/(roundTrips*inFlight))
	s.climbed += step
	overdue := max(1, s.climbed*s.climbed*s.climbed)
	s.set(s.rate * min(1+2*s.doubt*step*overdue, steepestRise))
	return true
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
