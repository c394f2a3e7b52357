package redislimit

import (
	"math"
	"time"
)

// A place is a reservation: permits that are this process's to use. Some are due
// when it begins, and any others follow at the rate until it ends.
type place struct {
	answer
	name  string
	plan  plan
	since instant // of the key that it is in

	used, lapsed float64 // from its start
	surplus      bool    // permits lapsed while nobody wanted them
	moving       bool    // the call under way may exchange it for another
}

func (p *place) remaining() float64 { return p.permits - p.used - p.lapsed }

// due returns when the next n permits are all due.
func (p *place) due(n float64) instant {
	return max(p.at, p.ends.add(-p.plan.earning(p.remaining()-n)))
}

// lapse passes over permits until the next n are due no earlier than oldest, and
// reports whether there were any.
func (p *place) lapse(n float64, oldest instant) bool {
	if p.due(n) >= oldest {
		return false
	}
	keep := 0.0
	if p.ends >= oldest {
		keep = n + p.plan.earned(p.ends.sub(oldest))
	}
	p.lapsed += math.Max(p.remaining()-keep, 0)
	return true
}

// takenAt is the time from which a refund of p's permits counts. The later permits
// of a place that is spread out cannot come sooner, so they bound a refund as
// another place's would.
func (p *place) takenAt() instant {
	if p.ends > p.at {
		return p.at.add(-time.Microsecond)
	}
	return p.at
}

// A stock is the places that a line holds, in order. Only the last may not have begun.
type stock []*place

func (s stock) remaining() (permits float64) {
	for _, p := range s {
		permits += p.remaining()
	}
	return permits
}

func (s stock) last() *place { return s[len(s)-1] }
