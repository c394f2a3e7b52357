package pool

import (
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/drip/drip/internal/pace"
)

// A Result is one item of the input to [Map], [MapUnordered] or [MapBatched], and what became of it.
type Result[In, Out any] struct {
	In  In
	Out Out
	Err error
}

// A stream is one loop over the results of one of those. A reader submits the
// input, the pool runs it, and the loop's own goroutine yields the results.
type stream[In, Out any] struct {
	ctx      context.Context
	pool     *Pool[In]
	ordered  bool
	window   chan struct{} // has a token for each item that is being read, or has yet to be yielded
	progress chan struct{} // signalled after an item is done or posted, and at the end
	stuck    int           // how many of the reader and the loop are waiting; the pool's lock guards it

	mu       sync.Mutex
	posted   []*item[In, Out] // as they are read if ordered, and otherwise as they are done
	over     bool             // no more will be posted
	cutShort error            // why the reader did not reach the end of the input
}

// An item is its job's caller, and the receiver of its result.
type item[In, Out any] struct {
	Result[In, Out]
	stream *stream[In, Out]
	caller caller[In]
	done   atomic.Bool // if the stream is ordered
}

func (it *item[In, Out]) receive(box receiver, err error) {
	s := it.stream
	if from, ok := box.(*item[In, Out]); ok && from != it {
		it.Out = from.Out
	}
	it.Err = err
	if s.ordered {
		it.done.Store(true)
	} else if first := s.post(it); !first {
		return // the loop has been signalled already
	}
	pace.Signal(s.progress)
}

func (s *stream[In, Out]) run(ctx context.Context, in iter.Seq[In], fn mapper[In, Out],
	settings settings[In], yield func(Result[In, Out]) bool,
) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p, err := settings.open(ctx, func(ctx context.Context, jobs []*job[In]) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return fn(ctx, jobs)
	})
	if err != nil {
		yield(Result[In, Out]{Err: err})
		return
	}
	s.ctx, s.pool = ctx, p

	context.AfterFunc(ctx, func() { p.close(0) })
	read := make(chan struct{})
	go s.read(in, read)
	defer func() {
		cancel()
		<-read
		<-p.done
	}()
	s.deliver(yield)
}

// read submits the input until it or the context ends, and then waits for the results.
func (s *stream[In, Out]) read(in iter.Seq[In], done chan<- struct{}) {
	var cutShort error
	defer func() {
		s.setStuck(2)                             // nothing more is coming, whatever the loop does
		_ = s.pool.WaitIdle(context.Background()) // with no deadline it cannot fail
		s.mu.Lock()
		s.over, s.cutShort = true, cutShort
		s.mu.Unlock()
		pace.Signal(s.progress)
		close(done)
	}()
	guard(func() {
		if s.makeRoom() {
			for value := range in {
				if s.submit(value); !s.makeRoom() {
					break
				}
			}
		}
		cutShort = s.ctx.Err()
	}, func(crash *PanicError) { cutShort = crash })
}

// makeRoom waits until another item may be read. It reports false if the context ends first.
func (s *stream[In, Out]) makeRoom() bool {
	if !pace.Signal(s.window) {
		s.setStuck(1)
		defer s.setStuck(-1)
		select {
		case s.window <- struct{}{}:
		case <-s.ctx.Done():
		}
	}
	return s.ctx.Err() == nil
}

func (s *stream[In, Out]) submit(value In) {
	it := &item[In, Out]{Result: Result[In, Out]{In: value}, stream: s}
	it.caller.to = it
	if s.ordered {
		s.post(it)
	}
	// The pool closes when the stream's context ends, so the wait for room needs none of its own.
	guard(func() {
		err := s.ctx.Err()
		if err == nil {
			err = s.pool.admit(context.Background(), &arrival[In]{value: value, caller: &it.caller, box: it, waits: true})
		}
		if err != nil {
			it.receive(nil, err)
		}
	}, func(crash *PanicError) { it.receive(nil, crash) })
}

// setStuck counts the reader or the loop in or out of waiting. While both wait, no
// item can come until a batch has gone, so batches do not wait for more.
func (s *stream[In, Out]) setStuck(n int) {
	if p := s.pool; p.cfg.batch.MaxWait > 0 {
		p.lock()
		defer p.unlock()
		s.stuck += n
		p.jobs.SetStarved(s.stuck >= 2)
	}
}

func (s *stream[In, Out]) awaitProgress() {
	s.setStuck(1)
	<-s.progress
	s.setStuck(-1)
}

// post hands it to the loop, and reports whether it is the first since the loop last looked.
func (s *stream[In, Out]) post(it *item[In, Out]) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.posted = append(s.posted, it)
	return len(s.posted) == 1
}

func (s *stream[In, Out]) deliver(yield func(Result[In, Out]) bool) {
	var items []*item[In, Out]
	var last error
	for over := false; !over; {
		s.mu.Lock()
		items, s.posted, over = s.posted, items[:0], s.over
		s.mu.Unlock()
		if len(items) == 0 && !over {
			s.awaitProgress()
		}
		for i, it := range items {
			for s.ordered && !it.done.Load() {
				s.awaitProgress()
			}
			if it.Err != nil {
				it.Err = resultIn(s.ctx, it.Err)
			}
			items[i], last = nil, it.Err
			if !yield(it.Result) {
				return
			}
			<-s.window
		}
	}
	if s.cutShort != nil && !errors.Is(last, s.cutShort) {
		yield(Result[In, Out]{Err: s.cutShort})
	}
}
