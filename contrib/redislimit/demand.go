package redislimit

import (
	"cmp"
	"math"
	"time"
)

const (
	// prompt is how soon after a permit the next wait must begin, to show that
	// somebody is held back by the limiter and not by their own work.
	prompt = time.Millisecond

	// leastWorth bounds what is expected of refunds, and so the calls made to find them.
	leastWorth = 1.0 / 32
)

// A demand is what a line has learned about its callers.
type demand struct {
	// appetite is how many permits to reserve for callers that have yet to come. It
	// grows while they come back to back, and halves when permits go unwanted.
	appetite float64
	size     float64 // of the latest wait
	kept     float64 // the part of an estimate that is really used, lately; 0 if none has been settled
}

func (d *demand) met(w *waiter) {
	if d.size = w.permits; w.prompt {
		d.appetite += w.permits / 2
	}
}

func (d *demand) settled(estimate, used float64) {
	if estimate > 0 {
		kept := min(max(used/estimate, leastWorth), 1)
		d.kept = (3*cmp.Or(d.kept, kept) + kept) / 4
	}
}

// worth returns the part of a charge that can be expected not to come back.
func (d *demand) worth() float64 { return cmp.Or(d.kept, 1) }

// ahead returns how many permits to reserve for callers to come, up to most. That
// is whole waits, and none unless it is two or more: one at a time would save no call.
func (d *demand) ahead(most float64) float64 {
	if most = min(d.appetite, most); d.size == 0 || most < 2*d.size {
		return 0
	}
	return math.Floor(most/d.size) * d.size
}
