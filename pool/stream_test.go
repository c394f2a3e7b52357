package pool_test

import (
	"context"
	"iter"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
)

func unordered(ctx context.Context, t *testing.T, in iter.Seq[int], fn func(context.Context, int) (int, error), cfg pool.Config[int]) iter.Seq[result] {
	results, err := pool.MapUnordered(ctx, in, fn, cfg)
	require.NoError(t, err)
	return results
}

var streams = map[string]func(context.Context, *testing.T, iter.Seq[int], func(context.Context, int) (int, error), pool.Config[int]) iter.Seq[result]{
	"Map": mapped, "MapUnordered": unordered,
}

func byInput(results iter.Seq[result]) []result {
	return slices.SortedFunc(results, func(a, b result) int { return a.In - b.In })
}

func TestOneSlowItemDoesNotStallMapUnordered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := ratetest.NewLog()
		var order []int
		for r := range unordered(t.Context(), t, upTo(6), func(ctx context.Context, n int) (int, error) {
			time.Sleep(map[bool]time.Duration{true: time.Hour, false: time.Second}[n == 0])
			return double(ctx, n)
		}, pool.Config[int]{Workers: 2, Capacity: 1}) {
			log.Add()
			assert.Equal(t, result{r.In, 2 * r.In, nil}, r)
			order = append(order, r.In)
		}
		assert.Equal(t, []int{1, 2, 3, 4, 5, 0}, order)
		assert.Equal(t, ms(1000, 2000, 3000, 4000, 5000, 3_600_000), log.Times())
	})
}

func TestMapUnorderedReadsABoundedWayAheadAndStopsWithTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var in counted
		yielded := 0
		for range unordered(t.Context(), t, in.forever, double, pool.Config[int]{Workers: 3, Capacity: 10}) {
			synctest.Wait()
			require.EqualValues(t, yielded+13, in.read.Load())
			if yielded++; yielded == 50 {
				break
			}
		}
		assert.True(t, in.ended.Load())
	})
}

func TestMapUnorderedGivesEveryItemAResultWhenTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var in counted
		got := byInput(unordered(within(t, 1500*time.Millisecond), t, in.forever, double, pool.Config[int]{Workers: 2, Capacity: 2, Limit: pool.LeakyBucket(perSecond(1))}))
		require.Len(t, got, int(in.read.Load()))
		assert.Equal(t, []result{{0, 0, nil}, {1, 2, nil}, {2, 0, context.DeadlineExceeded}}, got[:3])
	})
}

// crashingOnOne returns a Config for each function that classifies a job, in which that crashes for item 1.
func crashingOnOne(t *testing.T, crash func()) map[string]pool.Config[int] {
	classify := func(n int) int {
		if n == 1 {
			crash()
		}
		return 0
	}
	return map[string]pool.Config[int]{
		"Priority": {Workers: 1, Priority: classify},
		"Keys.Of":  {Workers: 1, Keys: pool.Keys[int]{Of: func(n int) string { return strconv.Itoa(classify(n)) }}},
		"Cost":     {Workers: 1, Quotas: []pool.Quota[int]{{Limiter: meter(t, perSecond(1), 1), Cost: classify}}},
	}
}

func TestAPanicWhileClassifyingIsThatItemsResultAlone(t *testing.T) {
	for name, stream := range streams {
		for function, cfg := range crashingOnOne(t, func() { panic("in the classifier") }) {
			got := byInput(stream(t.Context(), t, upTo(3), double, cfg))
			require.Len(t, got, 3, name, function)
			var crashed *pool.PanicError
			require.ErrorAs(t, got[1].Err, &crashed, name, function)
			assert.Equal(t, []result{{0, 0, nil}, {1, 0, crashed}, {2, 4, nil}}, got, name, function)
		}
	}
}

func TestGoexitWhileClassifyingEndsTheInput(t *testing.T) {
	for name, stream := range streams {
		for function, cfg := range crashingOnOne(t, runtime.Goexit) {
			got := slices.Collect(stream(t.Context(), t, upTo(3), double, cfg))
			require.Len(t, got, 3, name, function)
			items := byInput(slices.Values(got[:2]))
			var ofItem, ofInput *pool.PanicError
			require.ErrorAs(t, items[1].Err, &ofItem, name, function)
			require.ErrorAs(t, got[2].Err, &ofInput, name, function)
			assert.Equal(t, []result{{0, 0, nil}, {1, 0, ofItem}, {0, 0, ofInput}}, append(items, got[2]), name, function)
		}
	}
}

func TestACallThatIsCutOffMatchesTheContextsErrorWhateverItReturns(t *testing.T) {
	for name, stream := range streams {
		synctest.Test(t, func(t *testing.T) {
			rejected := pool.Permanent(errBroken)
			got := byInput(stream(within(t, time.Second), t, upTo(4), func(ctx context.Context, n int) (int, error) {
				if n > 0 {
					<-ctx.Done()
				}
				return n, []error{errBroken, errBroken, rejected, nil}[n]
			}, pool.Config[int]{Workers: 4}))
			require.Len(t, got, 4, name)
			require.ErrorIs(t, got[1].Err, context.DeadlineExceeded, name)
			require.ErrorIs(t, got[1].Err, errBroken, name)
			assert.Equal(t, []result{{0, 0, errBroken}, {1, 1, got[1].Err}, {2, 2, rejected}, {3, 3, nil}}, got, name)
		})
	}
}

func TestItemsThatCoalesceOrExpireEachGetAResult(t *testing.T) {
	for name, stream := range streams {
		synctest.Test(t, func(t *testing.T) {
			in := func(yield func(int) bool) {
				yield(0)
				synctest.Wait()
				slices.Values([]int{11, 12, 20})(yield)
			}
			got := byInput(stream(t.Context(), t, in, double, pool.Config[int]{
				Workers: 1, Limit: pool.LeakyBucket(perSecond(1)), MaxAge: 1500 * time.Millisecond,
				Coalesce: pool.Coalesce[int]{ID: func(n int) string { return strconv.Itoa(n / 10) }},
			}))
			assert.Equal(t, []result{{0, 0, nil}, {11, 24, nil}, {12, 24, nil}, {20, 0, pool.ErrExpired}}, got, name)
		})
	}
}
