package pool_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/heaptest"
	"github.com/drip/drip/pool"
)

type generationKey int

func TestAChainOfDerivedContextsStaysLevelAndKeepsTheValuesThatMatter(t *testing.T) {
	const depth = 20_000
	for _, pools := range []int{1, 2} {
		ring := make([]*pool.Pool[int], pools)
		before, after := heaptest.Live(), make(chan int64, 1)
		for i := range ring {
			ring[i] = newPool(t, func(ctx context.Context, n int) error {
				if ctx.Value(traceKey{}) != "trace" || n > 30 && ctx.Value(generationKey(n-30)) != n-30 {
					t.Errorf("generation %d has lost a value", n)
					n = depth
				}
				if n == depth {
					after <- heaptest.Live()
					return nil
				}
				return ring[(i+1)%pools].Submit(context.WithValue(ctx, generationKey(n), n), n+1)
			}, pool.Config[int]{Workers: 1})
		}
		require.NoError(t, ring[0].Submit(context.WithValue(t.Context(), traceKey{}, "trace"), 0))
		assert.Less(t, <-after-before, int64(200_000))
	}
}

func TestALongRunningAncestorKeepsItsValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p *pool.Pool[int]
		p = newPool(t, func(ctx context.Context, n int) error {
			if n < 200 {
				assert.NoError(t, p.Submit(context.WithValue(ctx, generationKey(n), n), n+1))
			}
			time.Sleep(time.Second)
			assert.True(t, n == 0 || ctx.Value(generationKey(n-1)) == n-1, "generation %d", n)
			return nil
		}, pool.Config[int]{Workers: 256})
		require.NoError(t, p.Submit(t.Context(), 0))
		require.NoError(t, p.WaitIdle(t.Context()))
	})
}

func TestMemoryFollowsTheJobsThatAreThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const backlog = 50_000
		before := heaptest.Live()
		p := newPool(t, nothing, pool.Config[int]{Workers: 1, Capacity: backlog + 1, Priority: func(n int) int { return n % 7 }})
		p.Pause()
		for i := range backlog {
			if err := p.Submit(context.Background(), i); err != nil {
				t.Fatal(err)
			}
		}
		require.NoError(t, p.SubmitAt(t.Context(), 0, time.Now().Add(time.Hour)))
		require.Greater(t, heaptest.Live()-before, int64(8<<20))
		p.Resume()
		synctest.Wait()
		require.EqualValues(t, backlog, p.Stats().Succeeded)
		assert.Less(t, heaptest.Live()-before, int64(3<<20))
	})
}

func TestIdleWorkersEndAndComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := runtime.NumGoroutine()
		p := newPool(t, func(context.Context, int) error {
			time.Sleep(100 * time.Millisecond)
			return nil
		}, pool.Config[int]{Workers: 500})
		for range 2 {
			for i := range 500 {
				require.NoError(t, p.Submit(t.Context(), i))
			}
			synctest.Wait()
			require.Equal(t, 500, p.Stats().Running)
			for i := range 30 { // a trickle keeps only the workers that it needs
				require.NoError(t, p.Do(t.Context(), i))
			}
			synctest.Wait()
			assert.LessOrEqual(t, runtime.NumGoroutine(), before+10)
		}
	})
}

func TestMapTakesMemoryAsItemsArrive(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := slices.Collect(mapped(t.Context(), t, upTo(3), double, pool.Config[int]{Workers: 1_000_000, Capacity: 100_000_000}))
	runtime.ReadMemStats(&after)
	assert.Len(t, got, 3)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}

func TestShutdownHandsBackManyHeldKeysWithoutWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 20_000
		p := newPool(t, func(context.Context, int) error { return pool.Throttled(nil, time.Hour) }, pool.Config[int]{
			Workers: 1, Capacity: 2 * keys, MaxAttempts: 2, Keys: pool.Keys[int]{Of: func(n int) string { return strconv.Itoa(n / 2) }},
		})
		p.Pause()
		start := time.Now()
		for i := range keys {
			if err := errors.Join(p.Submit(t.Context(), 2*i), p.SubmitAt(t.Context(), 2*i+1, start.Add(time.Second))); err != nil {
				t.Fatal(err)
			}
		}
		left, _ := p.Shutdown(within(t, time.Minute))
		assert.True(t, slices.Equal(slices.Collect(upTo(2*keys)), left))
		assert.Zero(t, time.Since(start))
	})
}
