package sched

import (
	"slices"
	"time"

	"github.com/drip/drip/internal/credit"
)

// A resource is the gate of one quota or cap.
//
// If each key has its own, a flow waits here while its fetch is under way. If it is
// shared, flows wait here while it is short, and take it in order of their cost tags.
// One that is not short has an empty line, and so no say in which flow is next.
type resource struct {
	Resource
	line       line
	lines      []*line // that one, and one for each set of earlier resources that its flows need too
	shared     usage
	clock      virtualClock
	shortUntil time.Duration
	lined      bool // the flows that need it have been brought to its line
}

func (r *resource) index() int { return r.line.resource }

// isAtRest reports whether r, which is shared, is not short and has nothing in hand or on its way.
func (r *resource) isAtRest() bool {
	return !r.lined && !r.hasWaiters() && r.shared.fetch == nil && r.shared.balance() == 0
}

// usedBy returns the usage that has the account on which f draws.
func (r *resource) usedBy(f *flow) *usage {
	if r.PerKey {
		return &f.uses[r.index()]
	}
	return &r.shared
}

// cost returns how much of r an attempt at the given jobs needs.
func (r *resource) cost(jobs []*Job) (sum int) {
	if !r.Priced {
		return 1
	}
	for _, j := range jobs {
		sum = credit.Sum(sum, j.size.Costs[r.index()])
	}
	return sum
}

// keepsTurn reports whether f stays in the line of a shared resource while it fetches its own r.
func (r *resource) keepsTurn(f *flow) bool {
	fetch := r.usedBy(f).fetch
	return fetch != nil && fetch.keepsTurn && f.line != nil && f.line.shared != nil
}

// first returns the flow that is first in r's lines, of those that open allows; or nil.
func (r *resource) first(open func(*line) bool) (first *flow) {
	for _, l := range r.lines {
		if n := l.First(); n != nil && (first == nil || n.Key().Before(first.place.Key())) && open(l) {
			first = n.Value
		}
	}
	return first
}

// hasWaiters reports whether any flow is in r's lines.
func (r *resource) hasWaiters() bool {
	return slices.ContainsFunc(r.lines, func(l *line) bool { return l.Len() > 0 })
}

// bit returns r's member of a line's needs. Past the 64th resource it is none, which only costs time.
func (r *resource) bit() uint64 { return 1 << r.index() }
