package pool

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/internal/sched"
)

// A Pool runs jobs of type T. End it with Shutdown or Stop, or its goroutines stay.
type Pool[T any] struct {
	handle handler[T]
	cfg    settings[T]
	clock  pace.Clock
	ctx    context.Context // the handlers' context; cancel cuts them off
	cancel context.CancelCauseFunc

	goroutines sync.WaitGroup // the workers and the alarm
	done       chan struct{}  // closed when goroutines has run down
	origin     origin         // of the contexts that limiters are given
	outages    []outage       // one for each quota

	spareWaiter atomic.Pointer[waiter] // so that a lone submitter can wait without allocating

	// mu guards the rest. No user's function is called while it is held, and every
	// change made under it is followed by dispatch.
	mu        mutex
	jobs      *sched.Schedule
	spareJobs order.Spare[job[T]]
	permits   permits
	crew      crew[T]
	alarm     alarm
	tally     tally
	phase     phase
	paused    bool

	errands    int // workers and submitters who are in a user's function, other than for an attempt
	permitWait permitWait
	payments   map[*sched.Payment]context.CancelCauseFunc
	unreported []*job[T] // ended without a worker, and waiting for OnDone
	reporting  int       // 1 while a worker has taken one from unreported, and otherwise 0
	left       []leftover[T]
	mergeOver  sync.Cond     // on mu
	idle       chan struct{} // made by WaitIdle, and closed when there is nothing to do
	onFailure  func(error)   // told, under the lock, of each job that fails for good
}

// A handler runs one attempt. Each kind of pool wraps its user's function in one.
type handler[T any] func(ctx context.Context, jobs []*job[T]) error

// A phase is how far the pool is through its life. It only moves forward.
type phase uint8

const (
	open     phase = iota
	draining       // takes no jobs
	stopped        // starts none either
	cutOff         // has cancelled its handlers, and nobody is left to hand a job back to
	finished       // has none
)

// A leftover is a job that was handed back, and has not been collected.
type leftover[T any] struct {
	seq   int64
	value T
}

// A permitWait is the state of the one worker that waits for the pool's permit. No
// job is set aside for it: the permit goes to whichever is best when it comes.
type permitWait struct {
	waiting   bool
	ctx       context.Context // ends the wait; it serves again until it has been used
	recall    context.CancelFunc
	keptUntil time.Duration // a permit came just as its job went, and is good until then; or zero
}

// lock takes the lock, and brings the schedule up to date if time matters to it.
func (p *Pool[T]) lock() {
	p.mu.Lock()
	if p.jobs.NeedsTime() {
		p.tick()
	}
}

// tick brings the schedule up to date, and returns the time.
func (p *Pool[T]) tick() time.Duration {
	p.jobs.Advance(p.clock.Now())
	return p.jobs.Now()
}

// twinOf returns the waiting job that j should merge with, or nil.
func (p *Pool[T]) twinOf(j *job[T]) *job[T] { return jobAt[T](p.jobs.Twin(&j.Job)) }

func (p *Pool[T]) isIdle() bool {
	return p.crew.busy == 0 && p.jobs.Empty() && p.outstandingReports() == 0
}

func (p *Pool[T]) outstandingReports() int { return len(p.unreported) + p.reporting }
