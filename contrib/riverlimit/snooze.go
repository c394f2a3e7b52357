package riverlimit

import (
	"math/rand/v2"
	"time"
)

const (
	// A job that a busy limiter turns away is spread over firstSpread. That doubles each time,
	// up to lastSpread, so a wrong guess at the rate, or a limit that is raised, never costs much.
	firstSpread, lastSpread = 5 * time.Second, time.Hour

	// A limiter that has granted nothing for stallAfter may be held, and fast once it resumes.
	// Its jobs then return within resumeSpread of the time that it names.
	stallAfter, resumeSpread = 30 * time.Second, 30 * time.Second
)

func spreadAfter(turnedAway int) time.Duration {
	return min(firstSpread<<min(turnedAway, 10), lastSpread)
}

// jitter returns more than half of d, and d at most.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/2) }

// stayAway returns how long to snooze a job whose permits did not come within patience.
// forecast is how far off the limiter says they are, or zero.
func (f *flow) stayAway(turnedAway int, patience, forecast time.Duration) time.Duration {
	spread, early := spreadAfter(turnedAway), max(forecast-patience, 0)
	if early > spread {
		return jitter(spread)
	}
	if forecast > 0 && f.stalled() {
		spread = min(spread, resumeSpread)
	}
	return early + f.book(spread, patience)
}

func (f *flow) stalled() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.lastGrant) > stallAfter
}

// book returns how long a job should stay away once the limiter has permits again, up to spread.
//
// A Limiter does not tell its rate. But it turned the job away because its line is at
// least lineLength long, so the jobs of ours in that line show how fast ours get
// through at best. Snoozed jobs are booked to return at that pace.
func (f *flow) book(spread, lineLength time.Duration) time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	gap := min(lineLength/time.Duration(f.waiting+1), maxHold)
	if f.waiting > 0 {
		f.gap = gap
	} else if f.gap > 0 { // as during a hold, when nobody waits
		gap = min(gap, f.gap)
	}
	away := max(time.Until(f.lastReturn), 0) + gap
	if away > spread {
		return jitter(spread)
	}
	f.lastReturn = time.Now().Add(away)
	return away
}
