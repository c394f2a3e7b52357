package pool_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

func TestAnyMixGivesEachItemOfAStreamOneResult(t *testing.T) {
	forEachMix(t, func(m *mix) {
		ordered, stream := m.rng.oneIn(2), pool.MapUnordered[*mixJob, int]
		if ordered {
			stream = pool.Map
		}
		m.cfg.OnDone = nil
		ctx, size := m.streamContext(), 1+m.rng.IntN(60)
		yielded, breakAt := 0, m.rng.IntN(4*size)
		results, err := stream(ctx, m.input(size, func() {
			m.expect(len(m.jobs)-yielded <= m.cfg.Capacity+m.cfg.Workers, "the stream reads too far ahead")
		}), m.handleOne, m.cfg)
		require.NoError(m.t, err)

		broke := false
		m.await("the stream", func() {
			for r := range results {
				m.locked(func() {
					m.expect(r.In == nil || !ordered || r.In.id == yielded, "%v is out of order", r.In)
					m.checkItem(ctx, r)
					yielded++
				})
				if broke = yielded == breakAt; broke {
					m.locked(func() { m.closed = true })
					return
				}
				if m.rng.oneIn(5) {
					time.Sleep(m.rng.upTo(200 * time.Millisecond))
				}
			}
		})
		m.auditStream()
		m.expect(broke || ctx.Err() != nil || len(m.jobs) == size, "only %d of %d items were read", len(m.jobs), size)
		m.expect(broke || !slices.ContainsFunc(m.jobs, func(j *mixJob) bool { return j.results != 1 }), "an item has no result, or two")
	})
}

func (m *mix) checkItem(ctx context.Context, r pool.Result[*mixJob, int]) {
	m.note("result %v: %v, %v", r.In, r.Out, r.Err)
	if r.In == nil {
		m.expect(r.Err != nil && errors.Is(r.Err, ctx.Err()), "a result has no item")
		return
	}
	r.In.results++
	switch root := r.In.root(); {
	case r.Err != nil && errors.Is(r.Err, ctx.Err()):
	case errors.Is(r.Err, pool.ErrFull):
		m.expect(m.cfg.Shed && r.In.runs == 0, "%v did not wait for room", r.In)
	default:
		m.checkResult(root, r.Err)
		m.expect(r.Err != nil || m.opaque(root) || r.Out == root.id, "%v got the value of job %d", r.In, r.Out)
	}
}

func TestAnyMixEndsForEachAtTheFirstFailure(t *testing.T) {
	forEachMix(t, func(m *mix) {
		ctx, size := m.streamContext(), 1+m.rng.IntN(60)
		m.cfg.Shed, m.failing = false, m.failing/4
		var failedAt time.Time
		m.cfg.OnDone = func(j *mixJob, err error) {
			m.locked(func() {
				if err != nil && failedAt.IsZero() {
					failedAt, m.closed = time.Now(), true
				}
			})
			if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
				m.locked(func() { m.ended(j) })
			} else {
				m.onDone(j, err)
			}
		}
		err := error(&pool.PanicError{}) // stays if Merge ends the goroutine
		m.await("ForEach", func() {
			err = pool.ForEach(ctx, m.input(size, func() {}), func(ctx context.Context, j *mixJob) error {
				m.locked(func() { m.expect(failedAt.IsZero() || failedAt.Equal(time.Now()), "%v started after a failure", j) })
				return m.handle(ctx, []*mixJob{j})
			}, m.cfg)
		})
		m.auditStream()
		m.expect(err != nil || len(m.jobs) == size && failedAt.IsZero(), "ForEach returned nil, and not every item succeeded")
		m.expect(err == nil || ctx.Err() != nil || !failedAt.IsZero() || m.crashes, "ForEach returned %v, and no item failed", err)
		for _, j := range m.jobs {
			m.expect(j.root().ends == 1 || m.opaque(j) || j.exited, "OnDone never heard of %v", j)
		}
	})
}

// streamContext returns a context that sometimes ends while the stream runs.
func (m *mix) streamContext() context.Context {
	if !m.rng.oneIn(3) {
		return context.Background()
	}
	ctx, cancel := context.WithCancel(context.Background())
	timer := time.AfterFunc(m.rng.upTo(2*time.Second), func() {
		m.locked(func() {
			m.note("cancel")
			m.closed = true
			cancel()
		})
	})
	m.t.Cleanup(func() { timer.Stop() })
	return ctx
}

// input yields new jobs, sometimes slowly, and calls read under the lock for each.
func (m *mix) input(size int, read func()) iter.Seq[*mixJob] {
	d := m.rng.fork()
	gap := d.upTo(50 * time.Millisecond >> d.IntN(10))
	return func(yield func(*mixJob) bool) {
		for range size {
			time.Sleep(d.upTo(gap))
			var j *mixJob
			m.locked(func() {
				j = m.newJob(d)
				j.exited = true
				m.note("read %v: priority %d, costs %v", j, j.priority, j.costs)
				read()
			})
			more := yield(j)
			if m.locked(func() { j.exited = false }); !more {
				return
			}
		}
	}
}

func (m *mix) auditStream() {
	m.expect(m.running == 0 && m.dawdling == 0, "something is still running")
	m.auditQuotas()
	m.auditOrder()
}
