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
	Deadline time.Duration // by when it must start to be of use; zero for no deadline

	StalePlan bool // Plan was asked for before a wait, so it serves only a key that has none
}

// An Owner is a struct that embeds a Job. The schedule has no type parameter for it,
// because then no call inside it could be inlined, and a job cost far more.
type Owner interface{ job() *Job }

func (j *Job) job() *Job { return j }

// Owner returns what was given to Arrive.
func (j *Job) Owner() Owner { return j.owner }

// A Job is one job's place in a Schedule, from Arrive until Free. Its memory can then be used again.
type Job struct {
	owner Owner

	place    order.Node[*Job] // in the list of its lane that state names
	lane     *lane
	identity *identity
	marks    *marks

	seq      int64 // order of arrival, from 1
	turn     int64 // order of falling due; zero while it has no place in its lane's order
	priority int
	bytes    int
	attempts int // those that count
	runs     int // all of them

	due, expires, deadline time.Duration

	state      state
	backingOff bool  // it is delayed because an attempt failed
	row        int32 // on the last bill that named it
	billed     bool  // a bill of its lane names it
	awaitsTwin bool  // it is blocked until its turn to merge, and not for room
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
type marks struct {
	expiry   order.Node[*Job] // MaxAge
	deadline order.Node[*Job] // a caller's deadline
	victim   order.Node[*Job] // Shed
	probe    order.Node[*Job] // the breaker
	age      order.Node[*Job] // MaxWait
	twin     order.Node[*Job] // among blocked jobs with its ID
}

// marked returns j's marks, which are made on first use.
func (j *Job) marked() *marks {
	if j.marks == nil {
		n := order.Node[*Job]{Value: j}
		j.marks = &marks{n, n, n, n, n, n}
	}
	return j.marks
}

// Key returns the key of j's lane.
func (j *Job) Key() string { return j.lane.key.Key }

// ID returns the ID under which j coalesces, or "".
func (j *Job) ID() string {
	if j.identity == nil {
		return ""
	}
	return j.identity.id
}

// Seq returns j's place in the order of arrival.
func (j *Job) Seq() int64 { return j.seq }

// Attempts returns how many attempts count against j, one that is running included.
func (j *Job) Attempts() int { return j.attempts }

// Bytes returns the size that j was given.
func (j *Job) Bytes() int { return j.bytes }

// Due returns when j last fell due, or will.
func (j *Job) Due() time.Duration { return j.due }

// Waiting reports whether j has been admitted, and may be withdrawn.
func (j *Job) Waiting() bool { return j.state == delayed || j.state == ready || j.state == behind }

// A Ref remembers an admitted job, whose memory may later be another job's.
type Ref struct {
	job *Job
	seq int64
}

// Ref returns a Ref to j.
func (j *Job) Ref() Ref { return Ref{j, j.seq} }

// Waiting returns the job if it is still waiting, and otherwise nil.
func (r Ref) Waiting() *Job {
	if r.job.seq != r.seq || !r.job.Waiting() {
		return nil
	}
	return r.job
}
