// Package sched knows where each of a pool's jobs is, and which may start next.
//
// It is plain data. It has no lock, goroutine, timer, channel or context, and it
// never calls a user's function. Time comes in through [Schedule.Advance], and
// whatever the schedule needs done, its owner asks for and reports back.
//
// A job goes through these verbs:
//
//	Arrive ─► [Block] ─► Add ─► Start ─► Conclude ─► End ─► Free
//	                      ▲                 │
//	                      └───── Retry ─────┘
//
// It can also leave while it waits: by Withdraw, or because the schedule lets go
// of it, which TakeDropped tells.
//
// Every verb leaves each lane that it touched where that lane belongs. The rules
// for that are all in one function, stageOf.
package sched

import (
	"time"

	"github.com/drip/drip/internal/keyed"
	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

// Config is the part of a pool's settings that bears on order. A zero field turns its option off.
type Config struct {
	Capacity, Workers int
	Rate              pace.Rate // the pool's own; only a ceiling here

	Reorders bool // priorities or merges can put a job ahead of an older one

	Keyed                   bool
	KeyCapacity, KeyWorkers int
	Ordered                 bool

	MaxSize, MaxBytes int
	MaxWait           time.Duration

	MaxAge time.Duration
	Shed   bool

	Failures                int
	Cooldown                time.Duration
	AdaptRate, AdaptWorkers bool

	Quotas []Quota

	// Timed says that something outside the schedule reads its times, or that keys have rates.
	Timed bool
}

// A Schedule holds one pool's jobs.
type Schedule struct {
	cfg       Config
	watchful  bool // every waiting job may have to be dropped
	byAge     bool // MaxWait needs a list by age, since the first job in a lane may not be its oldest
	plain     bool // there is one lane, and nothing but MaxWait needs a job's time or a list of its own
	now       time.Duration
	heldUntil time.Duration // the end of the last hold on any lane
	counter   int64         // the source of every sequence number
	admitted  int64         // jobs so far
	closed    bool
	horizon   time.Duration // once closed, a job that cannot start before this is dropped

	size    int // jobs that wait, in any way
	delayed int // those of them that are not yet due
	aside   int // those of them that are set aside
	running int
	stages  [stageCount]int // lanes at each stage
	broken  int             // lanes whose breaker is open
	probes  int             // those of them whose probe is running

	keys keyed.Table[key]
	only *lane // the one lane of a pool without keys

	// A lane is in the queue that its stage names, if there is one.
	lines                        []*line // the first is for lanes that need no shared quota
	gathering                    order.Queue[*lane]
	unpaid, failed               order.Queue[*lane]
	unpriced, roomLine, shedLine order.Queue[*lane]  // and in any of these besides
	agenda                       order.Agenda[*lane] // when to look at each lane again
	expiry                       order.Agenda[*Job]

	ledger  ledger
	dropped []Drop

	spareLanes order.Spare[lane]
	spareIDs   order.Spare[identity]
}

// New returns an empty schedule, at time zero.
func New(cfg Config) *Schedule {
	cfg.MaxSize = max(cfg.MaxSize, 1)
	if cfg.Ordered {
		cfg.KeyWorkers = 1
	}
	timed := cfg.Timed || cfg.MaxAge > 0 || cfg.Failures > 0 || cfg.AdaptRate || cfg.AdaptWorkers
	cfg.Timed = timed || cfg.MaxWait > 0
	s := &Schedule{cfg: cfg, horizon: pace.Never, lines: []*line{{}}, ledger: newLedger(cfg.Quotas)}
	s.spareIDs.Most, s.spareLanes.Most = 2048, 256
	s.watchful = cfg.MaxAge > 0 || cfg.Shed
	s.byAge = cfg.MaxWait > 0 && (cfg.Reorders || cfg.Ordered)
	s.plain = !cfg.Keyed && !timed && !s.watchful && !s.byAge && len(cfg.Quotas) == 0
	if !cfg.Keyed {
		s.only = s.laneOf("")
	}
	return s
}

// NeedsTime reports whether anything depends on the time. If not, Advance may be left out.
func (s *Schedule) NeedsTime() bool {
	return s.cfg.Timed || s.now < s.heldUntil || s.agenda.Len() > 0
}

// Now returns the time last given to Advance.
func (s *Schedule) Now() time.Duration { return s.now }

// NextEvent returns when Advance will next have something to do, or pace.Never.
func (s *Schedule) NextEvent() time.Duration {
	return min(s.agenda.Next(), s.expiry.Next(), s.keys.NextSweep())
}

// Advance sets the time, and moves on whatever has fallen due.
func (s *Schedule) Advance(now time.Duration) {
	s.now = max(s.now, now)
	for s.expiry.Next() <= s.now {
		s.drop(s.expiry.First(), Expired)
	}
	for s.agenda.Next() <= s.now {
		l := s.agenda.First()
		for l.delayed.Next() <= s.now {
			j := l.delayed.First()
			s.unlist(j)
			s.list(j)
		}
		s.place(l)
	}
	s.keys.Sweep(s.now)
}

func (s *Schedule) count() int64 {
	s.counter++
	return s.counter
}
