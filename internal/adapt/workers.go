package adapt

import "time"

// A Workers looks for how many attempts a server should be given at once.
//
// It goes by latency. Some servers answer most calls without their queue, as from a
// cache, and the typical latency then hides any queue. So while latency is bimodal, a
// second search follows the slow attempts alone, and the lower of the two limits holds.
// The first still matters, because the quick attempts may be queueing too.
type Workers struct {
	all   *search
	slow  *search // nil unless latency is bimodal
	modes modes
}

// A Start is how things stood when an attempt began.
type Start struct {
	at               time.Duration
	running          int
	round, slowRound int
}

// NewWorkers returns a search that starts at the ceiling.
func NewWorkers(ceiling int) *Workers { return &Workers{all: newSearch(ceiling)} }

// Limit returns how many attempts may run at once, from 1 to the ceiling.
func (w *Workers) Limit() int {
	if w.slow == nil {
		return w.all.allowed()
	}
	return min(w.all.allowed(), w.slow.allowed())
}

// Settled is Limit without the dips that probes make.
func (w *Workers) Settled() int {
	if w.slow == nil {
		return w.all.limit
	}
	return min(w.all.limit, w.slow.limit)
}

// SetCeiling changes the ceiling. A search that has found a lower limit stays there.
func (w *Workers) SetCeiling(n int) {
	w.all.setCeiling(n)
	if w.slow != nil {
		w.slow.setCeiling(n)
	}
}

// Learned reports whether the search knows of a limit below its ceiling.
func (w *Workers) Learned() bool { return w.Settled() < w.all.ceiling }

// Start records that an attempt begins. running includes it.
func (w *Workers) Start(now time.Duration, running int) Start {
	s := Start{at: now, running: running, round: w.all.start(running), slowRound: noRound}
	if w.slow != nil {
		s.slowRound = w.slow.start(running)
	}
	return s
}

// Served records that an attempt succeeded.
func (w *Workers) Served(s Start, now time.Duration) {
	w.modes.add(s.at, now)
	if !w.modes.bimodal() {
		w.slow = nil
	} else if w.slow == nil {
		w.slow = newSearch(w.all.ceiling)
	}
	w.record(s, now-s.at, true)
}

// TimedOut records that an attempt ran out of time.
func (w *Workers) TimedOut(s Start, now time.Duration) { w.record(s, now-s.at, false) }

func (w *Workers) record(s Start, took time.Duration, served bool) {
	w.all.record(s.round, s.running, took, served)
	if w.slow != nil && w.modes.slow(took) {
		w.slow.record(s.slowRound, s.running, took, served)
	}
}
