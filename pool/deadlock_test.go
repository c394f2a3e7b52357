package pool_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

func TestFullPoolsThatSubmitToEachOtherDoNotDeadlock(t *testing.T) {
	for _, size := range []int{2, 3, 5} {
		synctest.Test(t, func(t *testing.T) {
			ring := make([]*rig, size)
			var refused atomic.Int64
			for i := range ring {
				ring[i] = newRig(t, pool.Config[string]{Workers: 2, Capacity: 1}, func(ctx context.Context, job string, _ int) error {
					if time.Sleep(time.Second); job[0] != 'p' {
						return nil
					}
					err := ring[(i+1)%size].Submit(ctx, "child of "+job)
					if errors.Is(err, pool.ErrFull) {
						refused.Add(1)
						return nil
					}
					return err
				})
			}
			for _, r := range ring {
				r.submit("p1", "p2", "filler")
			}
			time.Sleep(time.Minute)
			succeeded := int64(0)
			for _, r := range ring {
				succeeded += r.Stats().Succeeded
			}
			assert.EqualValues(t, 1, refused.Load())
			assert.EqualValues(t, 5*size-1, succeeded)
		})
	}
}

func TestALongFullPipelineStillWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := pool.Config[string]{Workers: 3, Capacity: 1}
		last := newRig(t, cfg, sleepFor(time.Second))
		first := last
		for range 4 {
			next := first
			first = newRig(t, cfg, func(ctx context.Context, job string, _ int) error { return next.Submit(ctx, job) })
		}
		for i := range 60 {
			require.NoError(t, first.Submit(t.Context(), strconv.Itoa(i)))
		}
		time.Sleep(time.Minute)
		assert.EqualValues(t, 60, last.Stats().Succeeded)
	})
}

func TestOnlyTheDoThatCouldNeverStartIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r *rig
		r = newRig(t, pool.Config[string]{Workers: 4}, func(ctx context.Context, job string, _ int) error {
			if len(job) > 1 {
				return nil
			}
			time.Sleep(time.Duration(job[0]) * time.Millisecond)
			return r.Do(ctx, job+" child")
		})
		r.submit("a", "b", "c", "d")
		r.wait()
		require.ErrorIs(t, r.results["d"], pool.ErrFull)
		assert.NoError(t, errors.Join(r.results["a"], r.results["b"], r.results["c"]))
	})
}

func TestADoThatWaitsForItsOwnKeyOrIDIsRefused(t *testing.T) {
	for name, cfg := range map[string]pool.Config[string]{
		"ordered":       {Keys: pool.Keys[string]{Of: firstLetter, Ordered: true}},
		"key's workers": {Keys: pool.Keys[string]{Of: firstLetter, Workers: 1}},
		"coalescing":    {Coalesce: pool.Coalesce[string]{ID: firstLetter}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var r *rig
			cfg.Workers = 8
			r = newRig(t, cfg, func(ctx context.Context, job string, _ int) error {
				if job != "a" {
					return nil
				}
				assert.NoError(t, r.Do(ctx, "b"), name)
				return r.Do(ctx, "a again")
			})
			assert.ErrorIs(t, r.Do(t.Context(), "a"), pool.ErrFull, name)
		})
	}
}

func TestADoThatComesBackThroughAnotherPoolIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var narrow *rig
		wide := newRig(t, pool.Config[string]{Workers: 8}, func(ctx context.Context, _ string, _ int) error { return narrow.Do(ctx, "back") })
		narrow = newRig(t, pool.Config[string]{Workers: 1}, func(ctx context.Context, job string, _ int) error {
			if job == "back" {
				return nil
			}
			return wide.Do(ctx, job)
		})
		assert.ErrorIs(t, narrow.Do(t.Context(), "out"), pool.ErrFull)
	})
}

func TestAWaitThatOutlivesItsHandlerBlocksNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r *rig
		stray := make(chan error, 1)
		r = newRig(t, pool.Config[string]{Workers: 2, Keys: pool.Keys[string]{Of: firstLetter}}, func(ctx context.Context, job string, _ int) error {
			switch job {
			case "leaves":
				go func() { stray <- r.Do(ctx, "paused") }()
				time.Sleep(time.Second)
			case "asks":
				return r.Do(ctx, "child")
			}
			return nil
		})
		r.PauseKey("p")
		r.submit("leaves")
		time.Sleep(time.Minute)
		require.NoError(t, r.Do(t.Context(), "asks"))
		r.ResumeKey("p")
		assert.NoError(t, <-stray)
	})
}
