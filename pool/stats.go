package pool

import (
	"time"

	"github.com/drip/drip/ticker"
)

// Stats is a pool at one instant. Every job is counted once:
//
//	Accepted = Waiting + Delayed + Running + Succeeded + Failed + Withdrawn
type Stats struct {
	Workers  int         // most handlers at once
	Capacity int         // most jobs waiting or delayed
	Rate     ticker.Rate // of the pool's own Limit; unlimited if it has none
	Paused   bool

	Waiting int // jobs in line for a worker or a permit
	Delayed int // jobs not yet due, from SubmitAt or backing off
	Running int // attempts under way
	Keys    int // keys that have jobs or are still refilling

	Accepted  int64 // jobs taken in
	Rejected  int64 // jobs refused with ErrFull or ErrClosed
	Succeeded int64 // jobs that ended with nil
	Failed    int64 // jobs that ended with an error
	Withdrawn int64 // jobs handed back, or given up by Do, while they waited
	Retried   int64 // failed attempts that went back to wait

	// HeldByRate is the total time for which jobs waited while a worker was free,
	// for a permit, a quota or a hold. HeldByWorkers is the time for which they
	// waited for a worker, the pool's or their key's. If only the second grows,
	// more workers would help.
	HeldByRate, HeldByWorkers time.Duration
}

// Stats returns the pool's current figures. It takes constant time.
func (p *Pool[T]) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := &p.stats
	c.turnTo(c.bottleneck, p.waiting.now())
	s := Stats{
		Workers:       p.crew.size,
		Capacity:      p.cfg.Capacity,
		Rate:          p.permits.limit.rate,
		Paused:        p.paused,
		Waiting:       p.waiting.size - p.waiting.delayed.Len(),
		Delayed:       p.waiting.delayed.Len(),
		Running:       p.crew.running,
		Keys:          p.waiting.keys.Len(),
		Accepted:      c.accepted,
		Rejected:      c.rejected,
		Succeeded:     c.succeeded,
		Failed:        c.failed,
		Withdrawn:     c.withdrawn,
		Retried:       c.retried,
		HeldByRate:    c.held[byRate],
		HeldByWorkers: c.held[byWorkers],
	}
	if p.permits.limit.kind == noBucket {
		s.Rate = ticker.Unlimited()
	}
	return s
}

type counters struct {
	accepted, rejected, succeeded, failed, withdrawn, retried int64

	bottleneck bottleneck
	since      time.Duration
	held       [byWorkers + 1]time.Duration
}

// A bottleneck is what keeps waiting jobs from starting.
type bottleneck uint8

const (
	byNothing bottleneck = iota
	byRate
	byWorkers
)

func (p *Pool[T]) bottleneck() bottleneck {
	switch s := &p.waiting; {
	case p.paused || s.size == s.delayed.Len():
		return byNothing
	case p.crew.busy >= p.crew.size:
		return byWorkers
	case p.leader.waiting:
		return byRate
	case !s.ready.Empty(): // a worker is on its way
		return byNothing
	case s.resting.Len() > 0:
		return byRate
	}
	return byWorkers
}

func (c *counters) turnTo(b bottleneck, now time.Duration) {
	c.held[c.bottleneck] += now - c.since
	c.bottleneck, c.since = b, now
}
