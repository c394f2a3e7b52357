package pool

import "context"

// ownerKey finds, in a handler's context, the done channel of the pool that made it.
type ownerKey struct{}

// inside reports whether ctx is, or descends from, the context of one of p's handlers.
func (p *Pool[T]) inside(ctx context.Context) bool {
	owner, _ := ctx.Value(ownerKey{}).(chan struct{})
	return owner == p.done
}

// A jobContext ends with its own Context, and also carries a submitter's values.
type jobContext struct {
	context.Context
	values context.Context
}

// Value asks the embedded Context first, as that is also how context.Cause finds it.
func (c *jobContext) Value(key any) any {
	if v := c.Context.Value(key); v != nil {
		return v
	}
	return c.values.Value(key)
}

// valuesOf returns the context to keep for ctx's values, or nil. It sheds the
// pool's own layer, or each job that a handler submits would retain all its ancestors'.
func (p *Pool[T]) valuesOf(ctx context.Context) context.Context {
	if c, ok := ctx.(*jobContext); ok && p.inside(c) {
		return c.values
	}
	if ctx == context.Background() || ctx == p.ctx {
		return nil
	}
	return ctx
}

// withValues returns ctx with the values of j's submitter.
func (j *job[T]) withValues(ctx context.Context) context.Context {
	if j.values == nil {
		return ctx
	}
	return &jobContext{ctx, j.values}
}
