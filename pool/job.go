package pool

import (
	"context"

	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

// A job is a submitted value and what the pool knows of it. The pool's lock
// guards it, except that a running job's worker may read it freely.
type job[T any] struct {
	place order.Node[*job[T]] // in its lane, or among the delayed
	request[T]
	lane     *lane[T]
	seq      uint64 // order of admission, from 1; zero while the job is spare
	attempts int
	paid     int32 // how many quotas have been paid for the next attempt
	state    jobState
}

type jobState uint8

const (
	unscheduled jobState = iota
	inLane
	delayed
)

// A request is what a submitter brings.
type request[T any] struct {
	value    T
	values   context.Context // the submitter's, for its values; nil if it has none
	caller   *caller[T]      // nil unless the job came through Do
	priority int
}

// A caller is a Do that waits for its job.
type caller[T any] struct {
	gone   <-chan struct{} // the Done channel of its context
	result chan error      // has room for the one result
	job    jobRef[T]
}

// abandoned reports whether j belongs to a Do that has given up.
func (j *job[T]) abandoned() bool { return j.caller != nil && pace.Signalled(j.caller.gone) }

// A jobRef remembers a job across an unlock, after which its memory may be another job's.
type jobRef[T any] struct {
	job *job[T]
	seq uint64
}

func (j *job[T]) ref() jobRef[T] { return jobRef[T]{j, j.seq} }

// waiting returns the job if it is in the schedule, and otherwise nil.
func (r jobRef[T]) waiting() *job[T] {
	if r.job == nil || r.job.seq != r.seq || r.job.state == unscheduled {
		return nil
	}
	return r.job
}

const (
	jobBatch  = 64   // the most jobs allocated together
	idleSpare = 2048 // the most spare jobs that an idle pool keeps
)

// A jobStore reuses the memory of jobs, so that a Submit allocates nothing.
type jobStore[T any] struct {
	free []*job[T]
	made int
}

func (s *jobStore[T]) get() *job[T] {
	if len(s.free) == 0 {
		batch := make([]job[T], min(s.made+1, jobBatch))
		s.made += len(batch)
		for i := len(batch) - 1; i >= 0; i-- {
			s.free = append(s.free, &batch[i])
		}
	}
	last := len(s.free) - 1
	j := s.free[last]
	s.free = s.free[:last]
	j.place.Value = j
	return j
}

// put wipes j, so that a finished job is not retained, and keeps its memory.
func (s *jobStore[T]) put(j *job[T]) {
	*j = job[T]{}
	s.free = append(s.free, j)
}

// trim lets go of what a large backlog left behind. No job may be in use.
func (s *jobStore[T]) trim() {
	if s.made > idleSpare {
		*s = jobStore[T]{}
	}
}
