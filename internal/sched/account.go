package sched

import (
	"time"

	"github.com/drip/drip/internal/credit"
	"github.com/drip/drip/internal/pace"
)

// keepFor is how long slots, or permits that their job did not take, are kept for another
// job. Others may be waiting for the slots, and permits that are saved up become a burst.
const keepFor = 250 * time.Millisecond

// A Grant is what an attempt has of one resource.
type Grant struct {
	N       int
	Permits credit.Grant    // of a quota whose charge is to be put right
	Lost    <-chan struct{} // of slots
	Release func()          // of slots
}

// A Fetch is a wait for N of a resource. The schedule asks for it with an event, and
// its owner fills in the result and calls Fetched.
type Fetch struct {
	Resource, N int
	Key         string
	Cancel      func() // the owner's, for when it hears that the fetch is not wanted

	Got      bool
	Settle   func(used int) // nil if the charge can't be put right
	Expires  time.Duration  // of permits; zero for never
	Lost     <-chan struct{}
	Release  func()
	Err      error // neither this nor Got is set if it was cancelled
	TooLarge bool  // Err says that the resource can never grant so much

	began      time.Duration
	shortUntil time.Duration // the resource's as it began, if that was short
	cost       int           // of the attempt that it is for, of which N is the shortfall
	priority   int
	reserves   bool // a worker is kept free for that attempt
	keepsTurn  bool // see instant
	cancelled  bool
}

// An account is what the pool has in hand of one limiter or semaphore. A fetch adds to
// it, and whichever attempt is best when there is enough takes from it.
type account struct {
	permits credit.Credit
	slots   Grant
	fetch   *Fetch // the one under way

	expires time.Duration // of the permits; zero for never
	staleAt time.Duration // when what is in hand is to be given back; zero if it is not to be
	misses  int           // how often in a row slots went stale
	largest int           // the most permits that have been granted at once
	slow    bool          // the last fetch was not instant
}

func (a *account) balance() int { return a.permits.Balance() + a.slots.N }

// deposit adds what a fetch has got.
func (a *account) deposit(now time.Duration, f *Fetch, slots bool) {
	if slots {
		// A job that needs two busy caps has to keep one until it gets the other, in the end.
		a.slots, a.staleAt = Grant{N: f.N, Lost: f.Lost, Release: f.Release}, pace.Add(now, keepFor<<min(a.misses, 16))
		return
	}
	if a.permits.Balance() == 0 || f.Expires != 0 && f.Expires < a.expires {
		a.expires = f.Expires
	}
	a.permits.Add(f.N, f.Settle)
	a.largest = max(a.largest, f.N)
}

// take removes what an attempt needs. Slots go as they came, all together.
func (a *account) take(r *Resource, n int) (g Grant) {
	switch {
	case n == 0:
		return g
	case r.Slots:
		g, a.slots, a.misses = a.slots, Grant{}, 0
	case r.Used:
		g = Grant{N: n, Permits: a.permits.Take(n)}
	default:
		a.permits.Spend(n)
	}
	if a.balance() == 0 {
		a.staleAt, a.expires = 0, 0
	}
	return g
}

// empty removes everything, and returns what the schedule's owner has to give back.
func (a *account) empty(r *Resource) (g Grant, owed bool) {
	n := a.permits.Balance()
	if r.Local != nil {
		r.Local.Adjust(-n)
	}
	g, g.Permits = a.slots, a.permits.Take(n)
	a.slots, a.staleAt, a.expires = Grant{}, 0, 0
	return g, g.Release != nil || len(g.Permits) > 0
}
