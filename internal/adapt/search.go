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

// A search looks for how many attempts a server should be given at once, by the latency
// of those that it is shown.
//
// It steers the limit so that attempts take a little longer than they do with no
// load: the server then has a short queue, and is never idle. Latency alone cannot
// tell a queue from work that has become slower, so before any large move the search
// probes: it halves the width, which is how many run at once, for as long as that
// makes attempts quicker. What they take then is the unloaded latency.
type search struct {
	ceiling, limit int

	unloaded float64 // the delay that the last probe found
	fine     float64 // the greatest width that has been within the allowance since
	rest     float64 // attempts until the next probe is due
	warned   bool    // the last sample called for a probe, but may be half from before a change

	probe  int    // the width on trial, or 0
	before sample // taken at twice that width

	round round
}

// noRound is the round of an attempt that began before its search did.
const noRound = -1

// A round is the time from one decision to the next.
type round struct {
	number int
	widest int // the most that have run at once
	ended  int // attempts that began in it and ended before its sample was begun
	sample sample
}

func newSearch(ceiling int) *search { return &search{ceiling: ceiling, limit: ceiling} }

// allowed returns the limit, or less during a probe.
func (w *search) allowed() int {
	if w.probe > 0 {
		return min(w.probe, w.limit)
	}
	return w.limit
}

func (w *search) setCeiling(n int) {
	if w.limit == w.ceiling || n < w.limit {
		w.limit = n
	}
	w.ceiling = n
}

// start records that an attempt begins, and returns the number of its round.
func (w *search) start(running int) int {
	w.round.widest = max(w.round.widest, running)
	return w.round.number
}

// record takes in an attempt that began in the given round, as one of so many running.
func (w *search) record(began, running int, took time.Duration, served bool) {
	r := &w.round
	// The first to end under a new limit are the quickest, or met the queue that the old one left.
	if r.sample.count == 0 && r.ended < max(r.widest, 1) {
		if began == r.number {
			r.ended++
		}
		return
	}
	if r.sample = r.sample.with(running, took, served); !w.conclusive(r.sample) {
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
func (w *search) conclusive(s sample) bool {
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

func (w *search) judge(s sample) {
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

// light reports whether the flow has so little to do that a probe would have little
// to gain, and would hold it to a very few workers if a burst of jobs came.
func (w *search) light(s sample) bool {
	return s.width() < min(fewWorkers, float64(w.allowed())/2) && s.served > 0.9*s.count
}

func (w *search) halve(s sample) { w.before, w.probe = s, max(int(math.Round(s.width()/2)), 1) }

func (w *search) judgeProbe(s sample) {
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

func (w *search) steer(s sample) {
	limit := int(math.Ceil(w.wanted(s)))
	if s.delay() < w.unloaded+allowance {
		// A flow that did not use all of its limit keeps it.
		w.fine, limit = max(w.fine, s.width()), max(limit, w.limit)
	}
	w.limit = min(limit, w.ceiling)
}

// wanted returns the width that s calls for, from half to twice its own. A cut goes half
// of the way to the aim, since some servers slow down faster than their load grows.
func (w *search) wanted(s sample) float64 {
	spare := w.unloaded + allowance - s.delay()
	return s.width() * min(max(math.Exp(max(spare, spare/2)), 0.5), 2)
}
