package pool_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/heaptest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

type traceKey struct{}

func TestBlockedSubmittersAreAdmittedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, Capacity: 1}, nil)
		r.Pause()
		r.submit("a")
		require.ErrorIs(t, r.TrySubmit(t.Context(), "x"), pool.ErrFull)
		b := background(func() error { return r.Submit(t.Context(), "b") })
		require.ErrorIs(t, r.Submit(within(t, time.Second), "y"), context.DeadlineExceeded)
		c := background(func() error { return r.Submit(t.Context(), "c") })
		r.Resume()
		require.NoError(t, errors.Join(<-b, <-c))
		r.wait()
		assert.Equal(t, []string{"a", "b", "c"}, r.order)
	})
}

func TestASubmittersValuesReachTheHandlerButItsCancelDoesNot(t *testing.T) {
	for _, timeout := range []time.Duration{0, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, pool.Config[string]{Workers: 1, Timeout: timeout}, func(ctx context.Context, _ string, _ int) error {
				time.Sleep(2 * time.Second)
				assert.Equal(t, "trace", ctx.Value(traceKey{}))
				return errors.Join(ctx.Err(), context.Cause(ctx))
			})
			ctx := context.WithValue(within(t, time.Second), traceKey{}, "trace")
			require.NoError(t, r.Submit(ctx, "a"))
			r.wait()
			require.ErrorIs(t, r.Submit(ctx, "b"), context.DeadlineExceeded)
			assert.Equal(t, map[string]error{"a": nil}, r.results)
		})
	}
}

func TestAHandlerNeverWaitsForItsOwnPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r *rig
		r = newRig(t, pool.Config[string]{Workers: 1, Capacity: 1}, func(ctx context.Context, job string, _ int) error {
			if strings.HasSuffix(job, "child") {
				return nil
			}
			derived, cancel := context.WithCancel(ctx)
			defer cancel()
			return errors.Join(r.Submit(ctx, job+" child"), r.Submit(derived, job+" second child"))
		})
		require.ErrorIs(t, r.Do(t.Context(), "done"), pool.ErrFull)
		r.wait()
		r.submit("submitted")
		r.wait()
		assert.ErrorIs(t, r.results["submitted"], pool.ErrFull)
		assert.Equal(t, []string{"done", "done child", "submitted", "submitted child"}, r.order)
	})
}

func TestAHandlerDoesWaitForAnotherPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		next := newRig(t, pool.Config[string]{Workers: 1, Capacity: 1}, sleepFor(time.Second))
		first := newRig(t, pool.Config[string]{Workers: 1}, func(ctx context.Context, job string, _ int) error { return next.Submit(ctx, job) })
		first.submit("a", "b", "c", "d")
		first.wait()
		next.wait()
		assert.Equal(t, ms(0, 1000, 2000, 3000), next.Times())
	})
}

func TestAChainOfJobsDoesNotRetainItsAncestors(t *testing.T) {
	const depth = 50_000
	var p *pool.Pool[int]
	before, after := heaptest.Live(), int64(0)
	p = newPool(t, func(ctx context.Context, n int) error {
		if n < depth {
			return p.Submit(ctx, n+1)
		}
		assert.Equal(t, "trace", ctx.Value(traceKey{}))
		after = heaptest.Live()
		return nil
	}, pool.Config[int]{Workers: 1, Timeout: time.Hour})
	require.NoError(t, p.Submit(context.WithValue(t.Context(), traceKey{}, "trace"), 0))
	require.NoError(t, p.WaitIdle(t.Context()))
	assert.Less(t, after-before, int64(500_000))
}

func TestDoReturnsTheResultToItsCallerAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1}, func(context.Context, string, int) error { return errBroken })
		assert.Same(t, errBroken, r.Do(t.Context(), "a"))
		assert.Empty(t, r.results)
	})
}

func TestDoGivesUpAtOnceAndItsJobIsCancelledAndNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, MaxAttempts: 5}, func(ctx context.Context, _ string, _ int) error {
			<-ctx.Done()
			time.Sleep(time.Second)
			return errBroken
		})
		require.ErrorIs(t, r.Do(within(t, time.Second), "a"), context.DeadlineExceeded)
		assert.Equal(t, time.Second, r.Now())
		r.wait()
		assert.Equal(t, ms(0), r.Times())
		assert.Empty(t, r.results)
	})
}

func TestSubmitAtKeepsTimeAndOrderAndCountsAgainstCapacity(t *testing.T) {
	bothKinds(t, func(t *testing.T, limit func(ticker.Rate) pool.Limit) {
		r := newRig(t, pool.Config[string]{Workers: 1, Capacity: 4, Limit: limit(perSecond(10))}, nil)
		r.Pause()
		soon := time.Now().Add(time.Second)
		require.NoError(t, r.SubmitAt(t.Context(), "last", soon.Add(time.Second)))
		require.NoError(t, r.SubmitAt(t.Context(), "a", soon))
		require.NoError(t, r.SubmitAt(t.Context(), "b", soon.UTC()))
		require.NoError(t, r.SubmitAt(t.Context(), "past", time.Time{}))
		require.ErrorIs(t, r.TrySubmitAt(t.Context(), "x", soon), pool.ErrFull)
		r.Resume()
		r.wait()
		assert.Equal(t, []string{"past", "a", "b", "last"}, r.order)
		assert.Equal(t, ms(0, 1000, 1100, 2000), r.Times())
	})
}

func TestSubmitAtTheEndOfTimeDoesNotWrapAround(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1}, nil)
		time.Sleep(time.Hour)
		require.NoError(t, r.SubmitAt(t.Context(), "a", time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)))
		time.Sleep(time.Hour)
		assert.Equal(t, 1, r.Stats().Delayed)
	})
}

func TestAJobAllocatesOnlyItsContext(t *testing.T) {
	ran := make(chan struct{})
	p := newPool(t, func(context.Context, int) error {
		ran <- struct{}{}
		return nil
	}, pool.Config[int]{Workers: 1})
	for _, ctx := range []context.Context{context.Background(), t.Context()} {
		assert.EqualValues(t, 1, testing.AllocsPerRun(1000, func() {
			if p.Submit(ctx, 1) == nil {
				<-ran
			}
		}))
	}
}

func TestRemoveTakesWaitingAndDelayedJobsAndSpendsNoPermit(t *testing.T) {
	bothKinds(t, func(t *testing.T, limit func(ticker.Rate) pool.Limit) {
		r := newRig(t, pool.Config[string]{Workers: 4, Limit: limit(perSecond(1))}, nil)
		r.submit("x0", "x1")
		require.NoError(t, r.SubmitAt(t.Context(), "x2", time.Now().Add(time.Hour)))
		r.submit("x3")
		do := background(func() error { return r.Do(t.Context(), "x4") })
		time.Sleep(500 * time.Millisecond)

		assert.Panics(t, func() { r.Remove(func(job string) bool { return job == "x1" || job[9] == 0 }) })
		assert.Equal(t, []string{"x1", "x2", "x3"}, r.Remove(func(string) bool { return r.Stats().Waiting > 0 }))
		require.ErrorIs(t, <-do, pool.ErrRemoved)

		time.Sleep(700 * time.Millisecond)
		r.submit("a")
		r.wait()
		assert.Equal(t, ms(0, 1200), r.Times())
	})
}
