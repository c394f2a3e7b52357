package sched

import (
	"time"

	"github.com/drip/drip/internal/keyed"
	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

// A lane is a key's jobs, or all of them if the pool has no keys. It is what a
// hold, a pause or a breaker stops, and what adapts.
type lane struct {
	// What every job touches comes first, since with many keys a lane is seldom in the cache.
	key       *keyed.Entry[key]
	stage     stage
	replanned bool // its plan has changed since it was placed
	paused    bool
	shut      bool // an ordered job was handed back, so the rest must be too

	refs         int   // jobs, from Arrive to Free, and payments
	size         int   // jobs that take room
	out          int   // jobs that have left, to run or for good, and are not yet back or freed
	running      int   // attempts
	runningJobs  int   // in those attempts
	lastAdmitted int64 // how many jobs the schedule had admitted, as of this lane's newest

	queue *order.Queue[*lane] // the one that stage names, or nil
	place order.Node[*lane]   // in queue

	// Each waiting job is in one of these, unless it has been set aside.
	ready   order.Queue[*Job]
	delayed order.Agenda[*Job]
	behind  order.Queue[*Job]

	aside      int           // jobs that have been
	backingOff int           // delayed jobs that are retries
	idleSince  time.Duration // or pace.Never while it is in use

	breaker breaker
	tuning  tuning
	load
	wake order.Node[*lane] // in the agenda
	door
	tab

	deadlines order.Agenda[*Job] // jobs that have one, blocked jobs too
	probes    order.Queue[*Job]  // ready jobs: the least run first, then the newest
	ids       order.Table[identity]
}

// A stage is what a lane is waiting for.
type stage uint8

const (
	idle      stage = iota // a job that is due, or the end of a pause
	crowded                // one of its own attempts to end
	resting                // its rate, a hold or a cooldown
	gathering              // company for a batch
	pricing                // the cost of its first job
	unpaid                 // a payment to its own quota to begin
	paying                 // that payment to end
	failed                 // a worker, to end an attempt that could not be paid for
	inLine                 // shared quotas, a worker and the pool's permit
	stageCount
)

// stageOf returns what l waits for, and when it will stop waiting if that is a matter of time.
func (s *Schedule) stageOf(l *lane) (stage, time.Duration) {
	if l.ready.Len() == 0 || l.paused {
		return idle, pace.Never
	}
	if s.isCrowded(l) {
		return crowded, pace.Never
	}
	if opens := max(l.bucket().Due(1), l.breaker.probeAt); opens > s.now {
		return resting, opens
	}
	if s.cfg.MaxWait > 0 {
		if until := s.gathersUntil(l); until > s.now {
			return gathering, until
		}
	}
	if len(s.cfg.Quotas) > 0 {
		return s.billingStage(l), pace.Never
	}
	return inLine, pace.Never
}

func (s *Schedule) isCrowded(l *lane) bool {
	switch {
	case s.cfg.Ordered:
		return l.out > 0 || l.backingOff > 0
	case l.breaker.probing:
		return true
	}
	limit := s.workerLimit(l)
	return limit > 0 && l.running >= limit
}

// place puts l where it belongs, and lets go of it if it is no longer needed.
func (s *Schedule) place(l *lane) {
	stage, wake := s.stageOf(l)
	if l.stage == resting && stage > resting {
		s.rested(l)
	}
	s.move(l, stage)
	l.replanned = false
	if len(s.cfg.Quotas) > 0 {
		s.reviewTab(l)
	}
	if l.blocked.Len() > 0 || l.atDoor.Queued() || s.cfg.Shed {
		s.placeAtDoor(l)
	}
	if l.refs == 0 && !l.paused {
		wake = s.keptUntil(l)
	} else {
		wake, l.idleSince = min(wake, l.delayed.Next()), pace.Never
	}
	if wake != pace.Never {
		s.agenda.Set(&l.wake, wake)
	} else if l.wake.Queued() {
		s.agenda.Remove(&l.wake)
	}
	if l.refs == 0 && !l.paused && wake == pace.Never && l != s.only {
		s.retire(l)
	}
}

// move records l's stage, and puts it in that stage's queue. A lane keeps its turn
// for as long as it keeps its queue and its priority.
func (s *Schedule) move(l *lane, to stage) {
	s.stages[l.stage]--
	s.stages[to]++
	l.stage = to
	queue := s.queueFor(l)
	if l.queue != queue && l.queue != nil {
		l.queue.Remove(&l.place)
	}
	if l.queue = queue; queue == nil {
		return
	}
	key := order.Key{Rank: s.front(l).priority, At: l.finish, Seq: l.place.Key().Seq}
	if !l.place.Queued() || key.Rank != l.place.Key().Rank {
		key.Seq = s.count()
	}
	queue.Set(&l.place, key)
}

func (s *Schedule) queueFor(l *lane) *order.Queue[*lane] {
	switch l.stage {
	case inLine:
		return &s.lineFor(l).Queue
	case gathering:
		return &s.gathering
	case unpaid:
		return &s.unpaid
	case failed:
		return &s.failed
	}
	return nil
}

// front returns the job that l would start first. l has one that is ready.
func (s *Schedule) front(l *lane) *Job {
	if l.breaker.open && !s.cfg.Ordered {
		return l.probes.First().Value
	}
	return l.ready.First().Value
}

func (l *lane) bucket() *pace.Bucket { return &l.key.Value.bucket }
