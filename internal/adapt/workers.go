package adapt

import (
	"math"
	"time"
)

// The constants of a search for workers. The first two are differences of
// sample.delay, so each is the logarithm of a ratio of latencies.
const (
	allowance = 0.35 // the aim: 1.4 times the unloaded latency
	queued    = 0.25 // if halving the width saves this much, there was a queue

	// A larger move than these needs a probe first.
	suspectCut  = 0.8 // of a width that was fine
	suspectRise = 2   // times the width before the last probe

	fewWorkers = 16

	// A rest between probes is so many times the attempts that the last one sampled.
	longRest  = 200 // probes then cost about 1% of the work
	shortRest = 25  // after a new finding, since the server may have changed during the probe
)

// A Workers looks for how many attempts a server should be given at once.
//
// It steers the limit so that attempts take a little longer than they do with no
// load: the server then has a short queue, and is never idle. Latency alone cannot
// tell a queue from work that has become slower, so before any large move the search
// probes: it halves the width, which is how many run at once, for as long as that
// makes attempts quicker. What they take then is the unloaded latency.
type Workers struct {
	ceiling, limit int

	unloaded float64 // the delay that the last probe found
	fine     float64 // the greatest width that has been within the allowance since
	rest     float64 // attempts until the next probe is due
	warned   bool    // the last sample called for a probe, but may be half from before a change

	probe  int    // the width on trial, or 0
	before sample // taken at twice that width

	round round
}

// A round is the time from one decision to the next.
type round struct {
	number int
	widest int // the most that have run at once
	ended  int // attempts that began in it and ended before its sample was begun
	sample sample
}

// A Start is how things stood when an attempt began.
type Start struct {
	at             time.Duration
	round, running int
}

// NewWorkers returns a search that starts at the ceiling.
func NewWorkers(ceiling int) *Workers { return &Workers{ceiling: ceiling, limit: ceiling} }

// Limit returns how many attempts may run at once, from 1 to the ceiling.
func (w *Workers) Limit() int {
	if w.probe > 0 {
		return min(w.probe, w.limit)
	}
	return w.limit
}

// Settled is Limit without the dips that probes make.
func (w *Workers) Settled() int { return w.limit }

// SetCeiling changes the ceiling. A search that has found a lower limit stays there.
func (w *Workers) SetCeiling(n int) {
	if !w.Learned() || n < w.limit {
		w.limit = n
	}
	w.ceiling = n
}

// Learned reports whether the search knows of a limit below its ceiling.
func (w *Workers) Learned() bool { return w.limit < w.ceiling }

// Start records that an attempt begins. running includes it.
func (w *Workers) Start(now time.Duration, running int) Start {
	w.round.widest = max(w.round.widest, running)
	return Start{now, w.round.number, running}
}

// Served records that an attempt succeeded.
func (w *Workers) Served(s Start, now time.Duration) { w.record(s, now, true) }

// TimedOut records that an attempt ran out of time.
func (w *Workers) TimedOut(s Start, now time.Duration) { w.record(s, now, false) }

func (w *Workers) record(s Start, now time.Duration, served bool) {
	r := &w.round
	// The first to end under a new limit are the quickest, or met the queue that the old one left.
	if r.sample.count == 0 && r.ended < max(r.widest, 1) {
		if s.round == r.number {
			r.ended++
		}
		return
	}
	if r.sample = r.sample.with(s.running, now-s.at, served); !w.conclusive(r.sample) {
		return
	}
	if w.probe > 0 {
		w.judgeProbe(r.sample)
	} else {
		w.judge(r.sample)
	}
	w.round = round{number: r.number + 1}
}

// conclusive reports whether more attempts would be unlikely to change what is made of s.
func (w *Workers) conclusive(s sample) bool {
	switch aim := w.unloaded + allowance; {
	case !s.usable():
		return false
	case s.swamped() || s.precise():
		return true
	case w.probe > 0:
		return s.surelyUnder(w.before.delay()-queued) && !s.near(w.unloaded)
	case w.rest < s.count: // a probe is about to be compared with it
		return false
	default:
		return s.surelyUnder(aim) || s.surelyOver(aim+allowance)
	}
}

func (w *Workers) judge(s sample) {
	if w.light(s) {
		return
	}
	warned := w.warned
	w.rest -= s.count
	w.warned = w.wanted(s) < suspectCut*w.fine || s.width() > suspectRise*w.before.width()
	switch {
	case w.rest < 0 || s.swamped() || w.warned && warned:
		w.warned = false
		w.halve(s)
	case !w.warned:
		w.steer(s)
	}
}

// light reports whether the lane has so little to do that a probe would have little
// to gain, and would hold it to a very few workers if a burst of jobs came.
func (w *Workers) light(s sample) bool {
	return s.width() < min(fewWorkers, float64(w.Limit())/2) && s.served > 0.9*s.count
}

func (w *Workers) halve(s sample) { w.before, w.probe = s, max(int(math.Round(s.width()/2)), 1) }

func (w *Workers) judgeProbe(s sample) {
	confirmed := s.near(w.unloaded)
	helped := w.before.delay()-s.delay() > queued && !w.light(s)
	if w.probe > 1 && (s.swamped() || helped && !confirmed) {
		w.limit = min(w.limit, 2*w.probe)
		w.halve(s)
		return
	}
	w.unloaded, w.fine, w.probe, w.rest = s.delay(), s.width(), 0, shortRest*s.count
	if confirmed {
		w.rest = longRest * s.count
	}
	if !s.swamped() {
		w.steer(w.before)
	}
}

func (w *Workers) steer(s sample) {
	limit := int(math.Ceil(w.wanted(s)))
	if s.delay() < w.unloaded+allowance {
		// A lane that did not use all of its limit keeps it.
		w.fine, limit = max(w.fine, s.width()), max(limit, w.limit)
	}
	w.limit = min(limit, w.ceiling)
}

// wanted returns the width that s calls for, from half to twice its own. A cut goes half
// of the way to the aim, since some servers slow down faster than their load grows.
func (w *Workers) wanted(s sample) float64 {
	spare := w.unloaded + allowance - s.delay()
	return s.width() * min(max(math.Exp(max(spare, spare/2)), 0.5), 2)
}
