package pool

import "context"

// A Func is a pool whose handler returns a value. Jobs that come through the
// methods of its Pool run too, and their values are dropped.
type Func[In, Out any] struct{ *Pool[In] }

// NewFunc returns a pool that calls fn for each job. An error is as from [New].
func NewFunc[In, Out any](fn func(context.Context, In) (Out, error), cfg Config[In]) (*Func[In, Out], error) {
	if fn == nil {
		return nil, errNoHandler
	}
	p, err := newPool(cfg, unbatched[In](), func(ctx context.Context, jobs []*job[In]) error {
		j := jobs[0]
		out, err := fn(ctx, j.value)
		if box, ok := j.box.(*reply[Out]); ok {
			box.boxed = out
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &Func[In, Out]{p}, nil
}

// Call is [Pool.Do] with a typed result: what fn returned on its last attempt. If ctx
// ends first, the value is zero. Callers whose jobs have coalesced get the same value.
func (f *Func[In, Out]) Call(ctx context.Context, in In) (out Out, err error) {
	r := newReply[Out]()
	if err := f.call(ctx, in, r, r, r.done); err != nil {
		return out, err
	}
	return r.out, seal(r.err)
}
