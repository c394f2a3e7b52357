package pool

import (
	"context"
	"sync/atomic"

	"github.com/drip/drip/internal/deadlock"
)

// nearAncestors is how far back, in a chain of jobs that each submit the next, a
// context's values are kept. The first submitter's are always kept.
const nearAncestors = 32

// AttemptNumber returns which attempt at its job a handler is making, from 1. For a
// batch it is the highest among its jobs. For any other context it is 0.
func AttemptNumber(ctx context.Context) int {
	if c := enclosing(ctx); c != nil {
		return int(c.number)
	}
	return 0
}

// An origin is the pool, and the worker, that a context came from.
type origin struct {
	pool   <-chan struct{}                        // the pool's done channel
	parent *attemptContext                        // as Pool.parent
	holder func(*attemptContext) *deadlock.Holder // that attempt, or nil if it is over
}

// An attemptContext ends with its own Context, and also carries a submitter's values.
type attemptContext struct {
	context.Context
	values context.Context // may be nil
	origin *origin         // nil if it is a limiter's, and no handler's
	number int32
	over   atomic.Bool // the handler has returned
	probe  bool
	called bool   // Context descends from that of a Do, and so has its values
	chain  *chain // nil unless its job was submitted by a handler
}

// A chain is what an attempt knows of the jobs that led to its own, each submitted by the one before.
type chain struct {
	first   context.Context // the values of the first
	link    *link           // the nearest, or nil
	linkAge int             // how many attempts lie between
}

type attemptKey struct{}

// Value asks the embedded Context first, as that is also how context.Cause finds it.
func (c *attemptContext) Value(key any) any {
	if key == (attemptKey{}) {
		return c
	}
	v := c.Context.Value(key)
	if v == nil && c.values != nil && !c.called {
		return c.values.Value(key)
	}
	return v
}

// enclosing returns the attempt that ctx descends from, or nil.
func enclosing(ctx context.Context) *attemptContext {
	c, _ := ctx.Value(attemptKey{}).(*attemptContext)
	return c
}

// runningHandler returns c, or nil if its handler has returned. If c's pool is being run
// by a handler of the given pool, it returns that one's context instead.
func (c *attemptContext) runningHandler(pool <-chan struct{}) (found *attemptContext) {
	for outer := c; outer != nil && outer.origin != nil && !outer.over.Load(); outer = outer.origin.parent {
		if found = c; outer.origin.pool == pool {
			return outer
		}
	}
	return found
}

// A link is a place where a chain of contexts can be cut. The contexts that a
// handler derives are opaque, so without links each job would keep all its ancestors.
type link struct {
	context.Context // never ends; only Value is used

	values atomic.Pointer[context.Context]
	unused atomic.Bool // the attempt that it was made for has ended
}

func (l *link) Value(key any) any { return (*l.values.Load()).Value(key) }

// descend records where c's job, which has values, came from. Every so often it puts a
// link in the chain, and cuts the chain at the link before.
func (c *attemptContext) descend() {
	switch parent := enclosing(c.values); {
	case parent == nil || parent.values == nil:
		return
	case parent.chain == nil:
		c.chain = &chain{first: parent.values, linkAge: 1}
	default:
		c.chain = &chain{parent.chain.first, parent.chain.link, parent.chain.linkAge + 1}
	}
	ch := c.chain
	if ch.linkAge < nearAncestors || c.called {
		return
	}
	first, values := ch.first, c.values
	if ch.link != nil && ch.link.unused.Load() {
		ch.link.values.Store(&first)
	}
	ch.link, ch.linkAge = &link{Context: context.Background()}, 0
	ch.link.values.Store(&values)
	c.values = ch.link
}

// end records that c's attempt is over.
func (c *attemptContext) end() {
	c.over.Store(true)
	if l, ok := c.values.(*link); ok {
		l.unused.Store(true)
	}
}

// valuesOf returns the context to keep for ctx's values, or nil. It sheds the pool's
// own layer, so a handler that passes its context on as it is makes no chain at all.
func valuesOf(ctx context.Context, pool <-chan struct{}) context.Context {
	if c, ok := ctx.(*attemptContext); ok && c.origin != nil && c.origin.pool == pool && !c.called {
		if l, ok := c.values.(*link); ok {
			return *l.values.Load()
		}
		return c.values
	}
	if ctx == context.Background() {
		return nil
	}
	return ctx
}

// whileAnyLasts calls cancel once every one of the contexts has ended, unless stop comes first.
func whileAnyLasts(contexts []context.Context, cancel context.CancelCauseFunc) (stop func()) {
	var lasting atomic.Int64
	lasting.Store(int64(len(contexts)))
	stops := make([]func() bool, len(contexts))
	for i, ctx := range contexts {
		stops[i] = context.AfterFunc(ctx, func() {
			if lasting.Add(-1) == 0 {
				cancel(context.Cause(ctx))
			}
		})
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}
