package pool

import (
	"iter"
	"strings"
	"time"

	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

const (
	// Unused keys are forgotten in batches: this often, and this many under one hold of the lock.
	sweepEvery = 100 * time.Millisecond
	sweepBatch = 1024
)

// A schedule holds the jobs that wait, and says which is next.
type schedule[T any] struct {
	size    int                    // jobs in lanes and delayed
	ready   order.Line[*lane[T]]   // lanes whose first job may start, by its priority, in turn
	resting order.Agenda[*lane[T]] // lanes with jobs, until their next permit or the end of a hold
	unused  order.Agenda[*lane[T]] // lanes with nothing, until they have refilled
	delayed order.Agenda[*job[T]]  // retries, and jobs from SubmitAt

	only       *lane[T] // the one lane of a pool without keys
	keys       order.Table[lane[T]]
	keyWorkers int

	clock pace.Clock
	seen  time.Duration // the last reading of clock; a pool with nothing timed takes none
}

// A lane is one key's jobs and limits.
type lane[T any] struct {
	place   order.Node[*lane[T]] // in the list that state names
	key     string
	jobs    order.Line[*job[T]]
	blocked order.Line[*ticket[T]] // submitters who wait for room in this key
	bucket  pace.Bucket            // the key's rate, and its hold
	size    int                    // jobs in this lane or delayed, and tickets in the pool's line
	running int32
	state   laneState
}

type laneState uint8

const (
	unlisted laneState = iota // waiting for something other than time
	ready
	resting
	unused
)

func (s *schedule[T]) init(keys Keys[T]) {
	s.clock, s.keyWorkers = pace.NewClock(), keys.Workers
	if keys.Of == nil {
		s.only = newLane[T]("", Limit{})
	}
}

func newLane[T any](key string, limit Limit) *lane[T] {
	l := &lane[T]{key: key, bucket: pace.NewBucket(pace.Unlimited, 1)}
	if limit.kind != noBucket {
		l.bucket = pace.NewBucket(pace.Rate(limit.rate), int64(limit.burst))
	}
	l.place.Value = l
	return l
}

// lane returns key's lane, under the given limit. The caller must then place it.
func (s *schedule[T]) lane(key string, limit Limit) *lane[T] {
	if s.only != nil {
		return s.only
	}
	l, rate, burst := s.keys.Get(key), pace.Rate(limit.rate), int64(limit.burst)
	if l == nil {
		l = newLane[T](strings.Clone(key), limit) // key may be a slice of a large job
		s.keys.Put(l.key, l)
	} else if limit.kind != noBucket && (rate != l.bucket.Rate() || burst != l.bucket.Burst()) {
		l.bucket.SetRate(s.now(), rate)
		l.bucket.SetBurst(s.seen, burst)
	}
	return l
}

// next returns the job that should start now, or nil.
func (s *schedule[T]) next() *job[T] {
	if first := s.ready.First(); first != nil {
		return first.Value.jobs.First().Value
	}
	return nil
}

// mayStart reports whether j's time has come and its key allows a start.
func (s *schedule[T]) mayStart(j *job[T]) bool { return j.state == inLane && j.lane.state == ready }

// add puts j in its lane, at the given time or now if that has passed.
func (s *schedule[T]) add(j *job[T], at time.Duration) {
	s.size++
	if at == 0 || s.reached(at) {
		j.state = inLane
		j.lane.jobs.Push(&j.place, j.priority)
	} else {
		j.state = delayed
		s.delayed.Set(&j.place, at)
	}
	s.place(j.lane)
}

// remove takes j out. The caller must then place its lane.
func (s *schedule[T]) remove(j *job[T]) {
	s.size--
	if j.state == inLane {
		j.lane.jobs.Remove(&j.place)
	} else {
		s.delayed.Remove(&j.place)
	}
	j.state = unscheduled
}

// charge takes one of l's permits, and sends l to the back of the turn order.
// The caller must then place it.
func (s *schedule[T]) charge(l *lane[T]) {
	if l == s.only {
		return
	}
	if l.bucket.Rate() != pace.Unlimited {
		l.bucket.Take(s.now(), 1)
	}
	s.list(l, unlisted)
}

// hold keeps l from starting anything for d. The caller must then place it.
func (s *schedule[T]) hold(l *lane[T], d time.Duration) {
	l.bucket.Hold(pace.Add(s.now(), d), l.bucket.Burst())
	s.list(l, unlisted)
}

// place puts l where it now belongs. It follows every change to a lane.
func (s *schedule[T]) place(l *lane[T]) {
	if l != s.only || l.state != ready || l.jobs.Empty() { // a lone lane has no rate, and nobody to rank against
		s.move(l)
	}
}

func (s *schedule[T]) move(l *lane[T]) {
	switch first := l.jobs.First(); {
	case first == nil && l.size == 0 && l.running == 0 && l != s.only:
		s.retire(l)
	case first == nil, s.keyWorkers > 0 && int(l.running) >= s.keyWorkers:
		s.list(l, unlisted)
	case !s.reached(l.bucket.Due(1)):
		s.list(l, resting)
		s.resting.Set(&l.place, l.bucket.Due(1))
	case l.state != ready || l.place.Rank() != first.Rank():
		if l.state == resting {
			l.bucket.Woke(s.seen, 1)
		}
		s.list(l, unlisted)
		l.state = ready
		s.ready.Push(&l.place, first.Rank())
	}
}

// retire forgets l, but only once a new lane for its key would be no better off.
func (s *schedule[T]) retire(l *lane[T]) {
	full := l.bucket.Full()
	if s.reached(full) {
		s.list(l, unlisted)
		s.keys.Delete(l.key)
		return
	}
	s.list(l, unused)
	s.unused.Set(&l.place, pace.Add(full-1, sweepEvery-(full-1)%sweepEvery))
}

// list takes l off the list it is on, unless that is the one named, and records the new state.
func (s *schedule[T]) list(l *lane[T], state laneState) {
	if l.state == state {
		return
	}
	switch l.state {
	case ready:
		s.ready.Remove(&l.place)
	case resting:
		s.resting.Remove(&l.place)
	case unused:
		s.unused.Remove(&l.place)
	}
	l.state = state
}

// nextEvent returns when advance will next have something to do, or pace.Never.
func (s *schedule[T]) nextEvent() time.Duration {
	return min(s.delayed.Next(), s.resting.Next(), s.unused.Next())
}

// advance moves on whatever has fallen due.
func (s *schedule[T]) advance() {
	if s.nextEvent() == pace.Never {
		return
	}
	now := s.now()
	for s.resting.Next() <= now {
		s.place(s.resting.First())
	}
	for s.delayed.Next() <= now {
		j := s.delayed.First()
		s.remove(j)
		s.add(j, 0)
	}
	for i := 0; i < sweepBatch && s.unused.Next() <= now; i++ {
		s.retire(s.unused.First())
	}
}

func (s *schedule[T]) allLanes() iter.Seq[*lane[T]] {
	if s.only == nil {
		return s.keys.All()
	}
	return func(yield func(*lane[T]) bool) { yield(s.only) }
}

// from returns the jobs that a delay or a hold keeps from starting before the
// given time. From zero, that is all of them.
func (s *schedule[T]) from(at time.Duration) (jobs []*job[T]) {
	for l := range s.allLanes() {
		if l.bucket.HeldUntil() >= at {
			for j := range l.jobs.All() {
				jobs = append(jobs, j)
			}
		}
	}
	for j, due := range s.delayed.All() {
		if max(due, j.lane.bucket.HeldUntil()) >= at {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func (s *schedule[T]) now() time.Duration {
	s.seen = s.clock.Now()
	return s.seen
}

func (s *schedule[T]) reached(at time.Duration) bool { return at <= s.seen || at <= s.now() }

// forget drops the keys that are still refilling, once no job can arrive.
func (s *schedule[T]) forget() { s.keys, s.unused = order.Table[lane[T]]{}, order.Agenda[*lane[T]]{} }
