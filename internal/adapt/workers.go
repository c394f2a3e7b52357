package adapt

import (
	"math"
	"time"
)

const (
	headroom   = 1.6
	leastCount = 8
	mostCount  = 400
	precision  = 0.08
	restFor    = 20
)

// A Workers looks for how many attempts a server should be given at once.
type Workers struct {
	ceiling, limit int
	probe          int // a lower limit on trial, or 0

	epoch  int // counts changes of the limit
	warm   int // attempts of this epoch that have ended
	rest   int // samples to go before the next probe
	sample sample
	before sample
}

// A Start is how things stood when an attempt began.
type Start struct {
	at             time.Duration
	epoch, running int
}

type sample struct{ count, served, running, took, squares float64 }

func (s sample) cost() float64 { return s.took / s.served }

func (s sample) width() float64 { return s.running / s.count }

func (s sample) enough() bool {
	if s.count < max(leastCount, s.width()) {
		return false
	}
	variance := s.squares/(s.took*s.took) - 2/s.count + 1/s.served
	return s.served == 0 || s.took == 0 || s.count >= mostCount || variance < precision*precision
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
func (w *Workers) Start(now time.Duration, running int) Start { return Start{now, w.epoch, running} }

// Served records that an attempt succeeded.
func (w *Workers) Served(s Start, now time.Duration) { w.record(s, now, 1) }

// TimedOut records that an attempt ran out of time.
func (w *Workers) TimedOut(s Start, now time.Duration) { w.record(s, now, 0) }

func (w *Workers) record(s Start, now time.Duration, served float64) {
	if w.warm < s.running {
		if s.epoch == w.epoch {
			w.warm++
		}
		return
	}
	took, m := (now - s.at).Seconds(), w.sample
	m = sample{m.count + 1, m.served + served, m.running + float64(s.running), m.took + took, m.squares + took*took}
	if w.sample = m; !m.enough() {
		return
	}
	w.sample = sample{}
	if w.probe == 0 {
		if w.rest--; w.rest > 0 && math.Abs(math.Log(m.cost()/w.before.cost())) < 0.3 {
			return
		}
		w.before, w.probe = m, max(1, int(m.width()/2))
	} else {
		old, width := w.limit, w.before.width()
		switch ratio := m.cost() / w.before.cost(); {
		case w.before.served == 0:
			w.limit = w.probe
		case ratio < 0.85:
			w.limit = int(math.Ceil(headroom * width * max(ratio, 0.3)))
		default:
			w.limit = max(w.limit, int(math.Ceil(headroom*width)))
		}
		w.limit, w.probe, w.rest = min(w.limit, w.ceiling), 0, 0
		if math.Abs(math.Log(float64(w.limit)/float64(old))) < 0.15 {
			w.rest = restFor
		}
	}
	w.epoch, w.warm = w.epoch+1, 0
}
