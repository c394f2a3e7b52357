package adapt

import (
	"math"
	"time"
)

const (
	buckets     = 48   // two for each doubling of latency, which reaches past an hour
	windowCount = 1000 // attempts in a histogram, at least

	// Shares of a histogram. A mode takes less to keep than to find, so that chance does not end it.
	leastQuick = 0.2
	leastSlow  = 0.015
	keptSlow   = 0.003

	valleyDepth = 10 // a valley has this many times fewer attempts than lie on either side
)

// modes tells whether latency is bimodal, and where its slow mode begins. It looks for
// a valley in a histogram of latencies, which it makes anew for each window of time.
type modes struct {
	cutoff int // the first bucket of the slow mode, or 0

	// Of the attempts that have ended, the one that began last.
	newestBegan  time.Duration
	newestBucket int

	window window
}

type window struct {
	counts    [buckets]int32
	overtaken [buckets]int32 // attempts from each bucket up that ended after a newer one from below it
	total     int
	longest   time.Duration
	ends      time.Duration // it lasts until then, at least
}

func bucket(took time.Duration) int {
	return min(int(2*math.Log2(1+float64(max(took, 0))/float64(instant))), buckets-1)
}

func (m *modes) bimodal() bool { return m.cutoff > 0 }

func (m *modes) slow(took time.Duration) bool { return bucket(took) >= m.cutoff }

func (m *modes) add(began, now time.Duration) {
	w, b := &m.window, bucket(now-began)
	w.counts[b]++
	w.total, w.longest = w.total+1, max(w.longest, now-began)
	if began > m.newestBegan {
		m.newestBegan, m.newestBucket = began, b
	}
	for i := m.newestBucket + 1; i <= b; i++ {
		w.overtaken[i]++
	}
	if w.total >= windowCount && now >= w.ends {
		// A window must outlast the slow attempts: when the limit rises, a great many
		// quick ones end before the first of those does.
		m.cutoff, m.window = w.cutoff(m.cutoff), window{ends: now + 2*w.longest}
	}
}

// cutoff returns the first bucket of the slow mode, or 0.
func (w *window) cutoff(last int) int {
	// From the slowest down, to the bottom of the first valley: its top moves with the queue.
	found := 0
	for b := buckets - 2; b > 1; b-- {
		if w.valley(b) {
			found = b
		} else if found > 0 {
			break
		}
	}
	// The modes may touch once the queue is short, so the last cutoff stays while it has a use.
	if found == 0 && w.divides(last, keptSlow) {
		return last
	}
	return found
}

// valley reports whether bucket b and the one before it lie between two modes.
func (w *window) valley(b int) bool {
	sides := min(w.share(0, b-1), w.share(b+1, buckets))
	return w.divides(b, leastSlow) && valleyDepth*w.share(b-1, b+1) <= sides
}

// divides reports whether there are enough attempts on each side of a cutoff, and the quick
// overtake the slow. Latency that was high and is now low also leaves a valley, but does not do that.
func (w *window) divides(cutoff int, enoughSlow float64) bool {
	quick, slow := w.share(0, cutoff), w.share(cutoff, buckets)
	overtaken := float64(w.overtaken[cutoff]) / float64(w.total)
	return quick >= leastQuick && slow >= enoughSlow && overtaken >= slow/2
}

// share returns the share of attempts in the buckets from lo up to hi.
func (w *window) share(lo, hi int) float64 {
	sum := 0.0
	for _, n := range w.counts[lo:hi] {
		sum += float64(n)
	}
	return sum / float64(w.total)
}
