package pool

import (
	"context"
	"iter"

	"github.com/drip/drip/internal/invalid"
)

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
	return newStream(ctx, in, fn, cfg, true)
}

// MapUnordered is like [Map], but yields each result as soon as it is there, so one
// slow item holds up no other.
func MapUnordered[In, Out any](ctx context.Context, in iter.Seq[In], fn func(context.Context, In) (Out, error),
	cfg Config[In],
) (iter.Seq[Result[In, Out]], error) {
	return newStream(ctx, in, fn, cfg, false)
}

func newStream[In, Out any](ctx context.Context, in iter.Seq[In], fn func(context.Context, In) (Out, error),
	cfg Config[In], ordered bool,
) (iter.Seq[Result[In, Out]], error) {
	switch {
	case in == nil:
		return nil, errNoInput
	case fn == nil:
		return nil, errNoHandler
	case cfg.OnDone != nil:
		return nil, invalid.Value("OnDone", "a function", "nil, since Map yields the results")
	}
	settings, err := newSettings(cfg, unbatched[In]())
	if err != nil {
		return nil, err
	}
	return func(yield func(Result[In, Out]) bool) {
		s := stream[In, Out]{
			ordered:  ordered,
			window:   make(chan struct{}, settings.Capacity+settings.Workers),
			progress: make(chan struct{}, 1),
		}
		s.run(ctx, in, fn, settings, yield)
	}, nil
}
