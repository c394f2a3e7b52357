package sched

import (
	"time"

	"github.com/drip/drip/internal/order"
)

// Terms are what the schedule needs to know of a job.
type Terms struct {
	Key      string
	Plan     Plan   // of its key
	ID       string // for coalescing; empty for none
	Priority int
	Bytes    int
	At       time.Duration // when it falls due
	Deadline time.Duration // by when it must start to be of use, or pace.Never
}

// A Job is one job's place in a Schedule, from Arrive until Free.
type Job[V any] struct {
	Value V

	place    order.Node[*Job[V]] // in the list of its lane that state names
	lane     *lane[V]
	identity *identity[V]
	marks    *marks[V]

	seq      int64 // order of arrival, from 1
	turn     int64 // order of falling due; zero while it has no place in its lane's order
	priority int
	bytes    int
	attempts int // those that count
	runs     int // all of them

	due, expires, deadline time.Duration

	state      state
	backingOff bool // it is delayed because an attempt failed
	billed     bool // a bill of its lane names it
	awaitsTwin bool // it is blocked until its turn to merge, and not for room
}

type state uint8

const (
	arriving state = iota
	blocked        // its submitter waits
	delayed        // not yet due
	ready          // in its lane's order
	behind         // due, but a job with its ID is running
	aside          // being merged, and so it can neither start nor leave
	running
	ended
)

// marks are a job's places in the queues that only some options keep.
type marks[V any] struct {
	expiry   order.Node[*Job[V]] // MaxAge
	deadline order.Node[*Job[V]] // a caller's deadline
	victim   order.Node[*Job[V]] // Shed
	probe    order.Node[*Job[V]] // the breaker
	age      order.Node[*Job[V]] // MaxWait
	twin     order.Node[*Job[V]] // among blocked jobs with its ID
}

// marked returns j's marks, which are made on first use.
func (j *Job[V]) marked() *marks[V] {
	if j.marks == nil {
		n := order.Node[*Job[V]]{Value: j}
		j.marks = &marks[V]{n, n, n, n, n, n}
	}
	return j.marks
}

// Key returns the key of j's lane.
func (j *Job[V]) Key() string { return j.lane.key.Key }

// ID returns the ID under which j coalesces, or "".
func (j *Job[V]) ID() string {
	if j.identity == nil {
		return ""
	}
	return j.identity.id
}

// Seq returns j's place in the order of arrival.
func (j *Job[V]) Seq() int64 { return j.seq }

// Attempts returns how many attempts count against j, one that is running included.
func (j *Job[V]) Attempts() int { return j.attempts }

// Bytes returns the size that j was given.
func (j *Job[V]) Bytes() int { return j.bytes }

// Due returns when j last fell due, or will.
func (j *Job[V]) Due() time.Duration { return j.due }

// Waiting reports whether j has been admitted, and may be withdrawn.
func (j *Job[V]) Waiting() bool { return j.state == delayed || j.state == ready || j.state == behind }

// A Ref remembers an admitted job, whose memory may later be another job's.
type Ref[V any] struct {
	job *Job[V]
	seq int64
}

// Ref returns a Ref to j.
func (j *Job[V]) Ref() Ref[V] { return Ref[V]{j, j.seq} }

// Waiting returns the job if it is still waiting, and otherwise nil.
func (r Ref[V]) Waiting() *Job[V] {
	if r.job.seq != r.seq || !r.job.Waiting() {
		return nil
	}
	return r.job
}
