package pool

import (
	"context"
	"sync"
	"time"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

// A Pool runs jobs of type T. End it with Shutdown or Stop, or its goroutines stay.
type Pool[T any] struct {
	handle func(context.Context, T) error
	cfg    Config[T]
	ctx    context.Context // the handlers' context; cancel cuts them off
	cancel context.CancelCauseFunc

	turns      chan struct{}  // idle workers receive here; closed when the pool is finished
	recall     chan struct{}  // tells the leader to stop waiting and look again
	done       chan struct{}  // closed when goroutines has run down
	goroutines sync.WaitGroup // the workers, and the alarm while it is set
	tickets    sync.Pool      // of *ticket[T]

	// mu guards the rest. Whoever changes any of it lets go through unlock, which
	// acts on the change. No user's function is called with it held.
	mu      mutex
	waiting schedule[T]
	blocked order.Line[*ticket[T]] // submitters who have room in their key but not in the pool
	spare   jobStore[T]
	permits permits
	crew    crew
	leader  leader[T]
	alarm   alarm
	stats   counters
	paused  bool
	idle    chan struct{} // made by WaitIdle, and closed when there is nothing to do

	phase   phase
	horizon time.Duration // once closed, jobs that are not due before this are handed back
	left    []leftover[T] // handed back, and not yet collected
}

// New returns a pool that calls handle for each job. An error matches
// ticker.ErrInvalid and names the field at fault.
func New[T any](handle func(context.Context, T) error, cfg Config[T]) (*Pool[T], error) {
	if handle == nil {
		return nil, invalid.Value("handler", "nil", "a function")
	}
	cfg, err := cfg.checked()
	if err != nil {
		return nil, err
	}
	return start(context.Background(), handle, cfg)
}

// start returns a pool whose handlers' contexts descend from ctx. cfg has been checked.
func start[T any](ctx context.Context, handle func(context.Context, T) error, cfg Config[T]) (*Pool[T], error) {
	permits, err := newPermits(cfg.Limit)
	if err != nil {
		return nil, err
	}
	p := &Pool[T]{
		handle:  handle,
		cfg:     cfg,
		turns:   make(chan struct{}, 1),
		recall:  make(chan struct{}, 1),
		done:    make(chan struct{}),
		permits: permits,
		crew:    crew{size: cfg.Workers},
		alarm:   alarm{at: pace.Never},
		horizon: pace.Never,
	}
	p.ctx, p.cancel = context.WithCancelCause(context.WithValue(ctx, ownerKey{}, p.done))
	p.waiting.init(cfg.Keys)
	return p, nil
}

// Pause stops jobs from starting. Running ones go on, and new ones are still
// accepted. It has no effect once the pool is closed.
func (p *Pool[T]) Pause() { p.setPaused(true) }

// Resume undoes Pause. No more than the burst starts at once.
func (p *Pool[T]) Resume() { p.setPaused(false) }

func (p *Pool[T]) setPaused(paused bool) {
	p.mu.Lock()
	defer p.unlock()
	p.paused = paused && p.phase == open
}

// SetLimit changes the rate and burst, for jobs already waiting too. The kind of
// bucket cannot change, so a pool that may need a limit later starts with one at
// ticker.Unlimited(). A larger burst has to be earned. It works during Shutdown,
// and returns [ErrClosed] once no work is left after that.
func (p *Pool[T]) SetLimit(l Limit) error {
	if err := l.check("Limit"); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.unlock()
	if p.phase == finished {
		return ErrClosed
	}
	return p.permits.set(l)
}

// SetWorkers changes how many handlers may run at once. Going down interrupts
// none: no job starts until fewer than n are running. Like SetLimit, it works
// until the pool has finished.
func (p *Pool[T]) SetWorkers(n int) error {
	if err := invalid.Range("Workers", n, 1, maxWorkers); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.unlock()
	if p.phase == finished {
		return ErrClosed
	}
	p.crew.size = n
	return nil
}

// WaitIdle waits until no job is waiting, delayed, running or being reported, or
// until ctx ends. The pool stays open.
func (p *Pool[T]) WaitIdle(ctx context.Context) error {
	p.mu.Lock()
	if p.isIdle() {
		p.mu.Unlock()
		return nil
	}
	if p.idle == nil {
		p.idle = make(chan struct{})
	}
	idle := p.idle
	p.mu.Unlock()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Pool[T]) isIdle() bool { return p.waiting.size == 0 && p.crew.busy == 0 }
