package adapt

// The constants of telling strays from a limit, chosen in the simulations that test it.
const (
	calm      = 150 // so many successes in a row show that there are no strays
	mostFalls = 3   // a limit may fall once or twice in quick succession, but not so often

	headroom   = 3    // the budget grows this many times as fast as refusals were coming,
	mostRefill = 0.5  // but by no more than this for each success
	maxBudget  = 5    // refusals
	shrink     = 0.7  // of the refill, each time that the budget runs out
	minRefill  = 0.02 // a search copes unaided with fewer strays than this
)

// strays tells when a server refuses some requests whatever the rate, as one with a bad
// replica does. A search that slowed down for each of those would sink to its floor.
//
// Under a real limit, a server refuses only above a rate that it has just served. When
// it refuses below that again and again, slowing down is not helping, and refusals get
// an error budget: a token bucket that successes refill. Those within it are ignored.
// A real limit soon empties it, and so is still found.
type strays struct {
	streak         int // successes since the last refusal
	refill, budget float64
	evidence       evidence
}

// evidence is what has been seen since the server was last calm, or a budget was set.
type evidence struct {
	served, refused float64
	highest         float64 // the highest rate that was refused
	proven          float64 // the highest rate that was served since the last fall
	falls           int     // refusals at less than the proven rate
}

func (s *strays) served() {
	if s.streak++; s.streak >= calm {
		*s = strays{}
		return
	}
	s.evidence.served++
	s.budget = min(s.budget+s.refill, maxBudget)
}

// excuse records a refusal, and reports whether the budget covers it.
func (s *strays) excuse() bool {
	s.streak = 0
	s.evidence.refused++
	if s.budget < 1 {
		return false
	}
	s.budget--
	return true
}

// weigh considers a refusal that was not excused: the rate that was refused, and the one
// that was served up to then. If it shows that the search has been slowing down for
// strays, weigh returns the rate to climb back to, and otherwise 0.
func (s *strays) weigh(refusedRate, servedRate float64) (resume float64) {
	e := &s.evidence
	if refusedRate < e.proven {
		e.falls, e.proven = e.falls+1, 0
	}
	e.highest, e.proven = max(e.highest, refusedRate), max(e.proven, min(servedRate, refusedRate))

	if e.falls >= mostFalls {
		resume, s.refill = e.highest, min(headroom*e.refused/max(e.served, 1), mostRefill)
		s.evidence = evidence{}
	} else {
		s.refill *= shrink
	}
	if s.refill >= minRefill {
		s.budget = maxBudget
	}
	return resume
}
