package pool

import (
	"context"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/internal/sched"
)

// mostSpareJobs is enough for a pool of the default Capacity to allocate nothing.
const mostSpareJobs = 2 * defaultCapacity

var (
	errNoHandler = invalid.Value("handler", "nil", "a function")
	errNoInput   = invalid.Value("input", "nil", "a sequence")
)

// New returns a pool that calls handle for each job. An error matches
// ticker.ErrInvalid and names the field at fault.
func New[T any](handle func(context.Context, T) error, cfg Config[T]) (*Pool[T], error) {
	if handle == nil {
		return nil, errNoHandler
	}
	return newPool(cfg, unbatched[T](), func(ctx context.Context, jobs []*job[T]) error {
		return handle(ctx, jobs[0].value)
	})
}

// NewBatched returns a pool that calls handle for batches of jobs. Each batch is of
// one key, and takes one worker and one permit. The slice is the handler's to keep.
//
// An error from handle is every job's, unless it is from [PerJob]. Jobs are retried,
// reported and handed back one by one. The handler's context has the values of the
// oldest job. Callers cancel it only if every job came from Do, and all have given up.
//
// A quota with no Cost is charged 1 for a batch. One with a Cost is charged the sum,
// and a batch that costs more than its limiter can ever grant is halved.
func NewBatched[T any](handle func(context.Context, []T) error, b BatchConfig[T], cfg Config[T]) (*Pool[T], error) {
	if handle == nil {
		return nil, errNoHandler
	}
	return newPool(cfg, b, func(ctx context.Context, jobs []*job[T]) error {
		values := make([]T, len(jobs))
		for i, j := range jobs {
			values[i] = j.value
		}
		return handle(ctx, values)
	})
}

func newPool[T any](cfg Config[T], b BatchConfig[T], handle handler[T]) (*Pool[T], error) {
	s, err := newSettings(cfg, b)
	if err != nil {
		return nil, err
	}
	return s.open(context.Background(), handle)
}

// open returns a pool whose handlers' contexts descend from ctx.
func (s settings[T]) open(ctx context.Context, handle handler[T]) (*Pool[T], error) {
	permits, err := newPermits(s.Limit)
	if err != nil {
		return nil, err
	}
	p := &Pool[T]{
		handle:   handle,
		cfg:      s,
		clock:    pace.NewClock(),
		done:     make(chan struct{}),
		outages:  make([]outage, len(s.Quotas)),
		jobs:     sched.New(s.forSchedule()),
		permits:  permits,
		payments: map[*sched.Payment]context.CancelCauseFunc{},
	}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	p.crew = crew[T]{hire: p.hire, clock: p.clock, size: s.Workers, trimAt: pace.Never}
	p.alarm = alarm{ring: p.ring, clock: p.clock, alive: &p.goroutines, at: pace.Never}
	p.origin.pool = p.done
	p.mergeOver.L, p.spareJobs.Most = &p.mu, mostSpareJobs
	return p, nil
}

// A generic pool is compiled in its user's package, which can inline a call into drip's
// internal packages only if this package has done so. One instance here sees to that.
var _ Pool[struct{}]
