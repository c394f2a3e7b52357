package pool

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/drip/drip/internal/sched"
	"github.com/drip/drip/ticker"
)

// Stats is a pool at one instant. Every job is counted once:
//
//	Accepted = Waiting + Delayed + Running + Succeeded + Failed + Withdrawn
type Stats struct {
	// In a pool without keys, Workers and Rate are what adapting has settled on.
	// With keys, that is in [KeyStats].
	Workers  int         // most handlers at once
	Capacity int         // most jobs waiting or delayed
	Rate     ticker.Rate // of the pool's own Limit; unlimited if it has none
	Paused   bool

	Waiting int // jobs in line for a worker or a permit
	Delayed int // jobs not yet due, from SubmitAt or backing off
	Running int // jobs in an attempt that is under way
	Keys    int // keys that have jobs, or are paused, refilling or remembered for their failures

	Accepted  int64 // jobs taken in
	Rejected  int64 // jobs refused with ErrFull or ErrClosed
	Succeeded int64 // jobs that ended with nil
	Failed    int64 // jobs that ended with an error
	Withdrawn int64 // jobs handed back, or given up by Do, while they waited
	Retried   int64 // times that a job went back to wait, for a retry or a Requeue

	// HeldByRate is the total time for which jobs waited while a worker was free,
	// for a permit, a quota or a hold. HeldByWorkers is the time for which they
	// waited for a worker, the pool's or their key's. If only the second grows,
	// more workers would help.
	HeldByRate, HeldByWorkers time.Duration

	Expired int64 // those of Failed that reached MaxAge
	Shed    int64 // those of Failed that were dropped to make room

	// Merged counts jobs that coalesced into another, and are not in Accepted. When a
	// retry merges with a job that was accepted, that job moves from Accepted to here.
	Merged int64

	BreakersOpen int // keys whose breaker is open; 0 or 1 in a pool without keys
}

// Stats returns the pool's current figures. It takes constant time.
func (p *Pool[T]) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	t, now := &p.tally, p.jobs.Counts()
	t.turnTo(t.bottleneck, p.clock.Now())
	s := Stats{
		Workers:       p.crew.size,
		Capacity:      p.cfg.Capacity,
		Rate:          p.permits.limit.rate,
		Paused:        p.paused,
		Waiting:       now.Waiting,
		Delayed:       now.Delayed,
		Running:       now.Running,
		Keys:          now.Keys,
		Accepted:      t.accepted,
		Rejected:      t.rejected,
		Succeeded:     t.succeeded,
		Failed:        t.failed,
		Withdrawn:     t.withdrawn,
		Retried:       t.retried,
		HeldByRate:    t.held[byRate],
		HeldByWorkers: t.held[byWorkers],
		Expired:       t.expired,
		Shed:          t.shed,
		Merged:        t.merged,
		BreakersOpen:  now.BreakersOpen,
	}
	if p.permits.limit.kind == noBucket {
		s.Rate = ticker.Unlimited()
	}
	if p.cfg.Keys.Of == nil && p.phase != finished && (p.cfg.AdaptRate || p.cfg.AdaptWorkers) {
		lane := p.jobs.Keys()[0]
		if s.Workers = lane.Workers; lane.Rate.PerSecond() < s.Rate.PerSecond() {
			s.Rate = ticker.Rate(lane.Rate)
		}
	}
	return s
}

// KeyStats is one key at one instant.
type KeyStats struct {
	Waiting, Delayed, Running int // jobs, as in [Stats]

	Workers int         // most attempts at once, or what AdaptWorkers has settled on
	Rate    ticker.Rate // its own limit, or what AdaptRate has settled on; unlimited if it has neither

	Paused      bool          // by PauseKey
	HeldFor     time.Duration // what is left of a hold from Throttled
	BreakerOpen bool
}

// KeyStats yields every key that the pool remembers, in order of name. Each loop takes
// a snapshot first, so its body may call the pool. A pool without keys has one, named "".
func (p *Pool[T]) KeyStats() iter.Seq2[string, KeyStats] {
	return func(yield func(string, KeyStats) bool) {
		p.mu.Lock()
		p.tick()
		p.dispatch()
		keys := p.jobs.Keys()
		p.mu.Unlock()
		slices.SortFunc(keys, func(a, b sched.KeyState) int { return strings.Compare(a.Key, b.Key) })
		for _, k := range keys {
			stats := KeyStats{
				Waiting: k.Waiting, Delayed: k.Delayed, Running: k.Running,
				Workers: k.Workers, Rate: ticker.Rate(k.Rate),
				Paused: k.Paused, HeldFor: k.HeldFor, BreakerOpen: k.BreakerOpen,
			}
			if !yield(k.Key, stats) {
				return
			}
		}
	}
}
