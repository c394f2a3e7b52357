package pool

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"time"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
)

// A Result is one item of [Map]'s input, and what became of it.
type Result[In, Out any] struct {
	In  In
	Out Out
	Err error
}

// Map applies fn to each item of in, on a pool made from cfg, and yields the
// results in input order. cfg may use every option but OnDone.
//
// Nothing runs until the loop starts, and each loop has a pool of its own. Map
// reads in from another goroutine, at most Capacity + Workers items ahead, and
// every item it reads gets a Result. If ctx ends before the input does, or the
// input panics, the last Result carries that error; its In is zero if there was
// no item to attach it to.
//
// Breaking out of the loop cancels the rest. The loop ends only when fn and in
// have returned, so an input that can block for long needs its own way to end.
func Map[In, Out any](ctx context.Context, in iter.Seq[In], fn func(context.Context, In) (Out, error),
	cfg Config[In],
) (iter.Seq[Result[In, Out]], error) {
	switch {
	case in == nil:
		return nil, invalid.Value("input", "nil", "a sequence")
	case fn == nil:
		return nil, invalid.Value("handler", "nil", "a function")
	case cfg.OnDone != nil:
		return nil, invalid.Value("OnDone", "a function", "nil, since Map yields the results")
	}
	cfg, err := cfg.checked()
	if err != nil {
		return nil, err
	}
	return func(yield func(Result[In, Out]) bool) {
		m := mapping[In, Out]{
			// The reader holds one more item, and so does the consumer.
			order:    make(chan *item[In, Out], cfg.Capacity+cfg.Workers-2),
			progress: make(chan struct{}, 1),
		}
		m.run(ctx, in, fn, cfg, yield)
	}, nil
}

// A mapping is one loop over the result of Map.
type mapping[In, Out any] struct {
	pool     *Pool[*item[In, Out]]
	order    chan *item[In, Out] // as read; closed when the reader ends
	progress chan struct{}       // signalled after an item is done
	cutShort error               // why the reader did not reach the end of the input
}

type item[In, Out any] struct {
	Result[In, Out]
	done atomic.Bool
}

func (m *mapping[In, Out]) run(ctx context.Context, in iter.Seq[In], fn func(context.Context, In) (Out, error),
	cfg Config[In], yield func(Result[In, Out]) bool,
) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	itemCfg := convert(cfg, func(it *item[In, Out]) In { return it.In })
	itemCfg.OnDone = m.finish
	var err error
	m.pool, err = start(ctx, func(ctx context.Context, it *item[In, Out]) (err error) {
		if err := ctx.Err(); err != nil {
			return err
		}
		it.Out, err = fn(ctx, it.In)
		return err
	}, itemCfg)
	if err != nil {
		yield(Result[In, Out]{Err: err})
		return
	}

	stopped := make(chan struct{})
	context.AfterFunc(ctx, func() {
		defer close(stopped)
		left, _ := m.pool.Stop(context.Background()) // with no deadline it cannot fail
		for _, it := range left {
			m.finish(it, ctx.Err())
		}
	})
	go m.read(ctx, in)
	defer func() {
		cancel()
		for range m.order { // until the reader has ended
		}
		<-stopped
	}()
	m.deliver(yield)
}

// read submits the input, until it or ctx ends.
func (m *mapping[In, Out]) read(ctx context.Context, in iter.Seq[In]) {
	returned := false
	defer func() {
		if m.cutShort = ctx.Err(); !returned {
			m.cutShort = newPanicError(recover())
		}
		close(m.order)
	}()
	if ctx.Err() == nil {
		for v := range in {
			if !m.submit(ctx, v) {
				break
			}
		}
	}
	returned = true
}

func (m *mapping[In, Out]) submit(ctx context.Context, v In) (more bool) {
	it := &item[In, Out]{Result: Result[In, Out]{In: v}}
	err := ctx.Err()
	if err == nil {
		// The pool closes when ctx ends, so the wait for room needs no context of its own.
		err = m.pool.Submit(context.Background(), it)
	}
	if err != nil {
		m.finish(it, cmp.Or(ctx.Err(), err))
	}
	m.order <- it
	return ctx.Err() == nil
}

func (m *mapping[In, Out]) finish(it *item[In, Out], err error) {
	it.Err = err
	it.done.Store(true)
	pace.Signal(m.progress)
}

func (m *mapping[In, Out]) deliver(yield func(Result[In, Out]) bool) {
	var last error
	for it := range m.order {
		for !it.done.Load() {
			<-m.progress
		}
		if last = it.Err; !yield(it.Result) {
			return
		}
	}
	if m.cutShort != nil && !errors.Is(last, m.cutShort) {
		yield(Result[In, Out]{Err: m.cutShort})
	}
}

// convert returns c for jobs that wrap a T, without its OnDone.
func convert[T, U any](c Config[T], unwrap func(U) T) Config[U] {
	out := Config[U]{
		Workers:     c.Workers,
		Capacity:    c.Capacity,
		Limit:       c.Limit,
		Timeout:     c.Timeout,
		MaxAttempts: c.MaxAttempts,
		Priority:    compose(unwrap, c.Priority),
		Keys:        Keys[U]{Of: compose(unwrap, c.Keys.Of), Limit: c.Keys.Limit, Workers: c.Keys.Workers, Capacity: c.Keys.Capacity},
	}
	if c.Backoff != nil {
		out.Backoff = func(u U, attempt int, err error) time.Duration { return c.Backoff(unwrap(u), attempt, err) }
	}
	for _, q := range c.Quotas {
		out.Quotas = append(out.Quotas, Quota[U]{Limiter: q.Limiter, Cost: compose(unwrap, q.Cost)})
	}
	return out
}

// compose returns f then g, or nil if g is nil.
func compose[A, B, C any](f func(A) B, g func(B) C) func(A) C {
	if g == nil {
		return nil
	}
	return func(a A) C { return g(f(a)) }
}
