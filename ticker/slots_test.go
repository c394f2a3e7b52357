package ticker_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/ticker"
)

var _ ticker.Semaphore = (*ticker.Slots)(nil)

// newSlots returns slots that give every key the same size, which a test can change.
func newSlots(t *testing.T, n int64) (*ticker.Slots, *atomic.Int64) {
	var size atomic.Int64
	size.Store(n)
	s, err := ticker.NewSlots(func(string) int { return int(size.Load()) })
	require.NoError(t, err)
	return s, &size
}

func acquire(t *testing.T, s *ticker.Slots, key string, n int) (release func()) {
	t.Helper()
	lost, release, err := s.Acquire(t.Context(), key, n)
	require.NoError(t, err)
	assert.Nil(t, lost)
	return release
}

// forAMinute is a Limiter whose WaitN takes slots of the key "k", and releases them a minute later.
type forAMinute struct{ *ticker.Slots }

func (s forAMinute) WaitN(ctx context.Context, n int) error {
	_, release, err := s.Acquire(ctx, "k", n)
	if err == nil {
		time.AfterFunc(time.Minute, release)
	}
	return err
}

func TestSlotsAreServedInOrderForEachKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newSlots(t, 3)
		l, ctx := forAMinute{s}, t.Context()
		first, large, small, last := waiter(ctx, l, 2), waiter(ctx, l, 3), waiter(ctx, l, 1), waiter(ctx, l, 2)
		acquire(t, s, "another", 3)()
		acquire(t, s, "k", 0)()
		assert.Equal(t, outcome{nil, 0}, <-first)
		assert.Equal(t, outcome{nil, time.Minute}, <-large)
		assert.Equal(t, outcome{nil, 2 * time.Minute}, <-small)
		assert.Equal(t, outcome{nil, 2 * time.Minute}, <-last)
	})
}

func TestReleaseCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newSlots(t, 2)
		release := acquire(t, s, "k", 1)
		require.NoError(t, forAMinute{s}.WaitN(t.Context(), 1))
		release()
		release()
		assert.Equal(t, outcome{nil, time.Minute}, <-waiter(t.Context(), forAMinute{s}, 2))
	})
}

func TestLeavingTheLineForSlotsLetsTheNextIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newSlots(t, 2)
		acquire(t, s, "k", 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		large, small := waiter(ctx, forAMinute{s}, 2), waiter(t.Context(), forAMinute{s}, 1)
		assert.Equal(t, outcome{context.DeadlineExceeded, time.Second}, <-large)
		assert.Equal(t, outcome{nil, time.Second}, <-small)
		_, _, err := s.Acquire(ctx, "free", 1)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestSlotsFollowTheirSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, size := newSlots(t, 1)
		l, ctx := forAMinute{s}, t.Context()
		require.NoError(t, l.WaitN(ctx, 1))
		second := waiter(ctx, l, 1)
		time.Sleep(time.Second)
		size.Store(2)
		large, small := waiter(ctx, l, 2), waiter(ctx, l, 1)
		assert.Equal(t, outcome{nil, time.Second}, <-second)

		size.Store(1)
		assert.Equal(t, 1, s.Size("k"))
		assert.ErrorIs(t, (<-large).err, ticker.ErrTooLarge)
		assert.Equal(t, outcome{nil, time.Minute}, <-small, "both holders must leave first")
	})
}

func TestSlotsRefuseBadInput(t *testing.T) {
	_, err := ticker.NewSlots(nil)
	assert.ErrorIs(t, err, ticker.ErrInvalid)
	for _, c := range []struct {
		size int64
		n    int
		want error
	}{{2, 3, ticker.ErrTooLarge}, {0, 1, ticker.ErrTooLarge}, {-1, 1, ticker.ErrTooLarge}, {2, -1, ticker.ErrInvalid}} {
		s, _ := newSlots(t, c.size)
		_, release, err := s.Acquire(t.Context(), "k", c.n)
		assert.ErrorIs(t, err, c.want)
		assert.Nil(t, release)
		assert.Zero(t, s.Keys())
	}
}

func TestASizeMayUseItsSlotsOrPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s *ticker.Slots
		var broken atomic.Bool
		s, err := ticker.NewSlots(func(string) int {
			s.Keys() // takes the lock
			if broken.Load() {
				panic("no plan")
			}
			return 1
		})
		require.NoError(t, err)
		release := acquire(t, s, "k", 1)
		next := waiter(t.Context(), forAMinute{s}, 1)
		broken.Store(true)
		assert.Panics(t, release)
		broken.Store(false)
		acquire(t, s, "k", 1)()
		assert.Equal(t, outcome{nil, 0}, <-next)
	})
}

func TestCancelsThatRaceGrantsLeakNoSlotAndNoKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newSlots(t, 4)
		var held [3]atomic.Int64
		var granted, cancelled atomic.Int64
		var callers sync.WaitGroup
		for seed := range uint64(30) {
			callers.Go(func() {
				rng := rand.New(rand.NewPCG(seed, 1))
				for range 200 {
					key, n := rng.IntN(len(held)), 1+rng.IntN(4)
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+rng.IntN(8))*time.Second)
					_, release, err := s.Acquire(ctx, string(rune('a'+key)), n)
					cancel()
					if err != nil {
						cancelled.Add(1)
						continue
					}
					granted.Add(1)
					assert.LessOrEqual(t, held[key].Add(int64(n)), int64(4))
					time.Sleep(time.Second)
					held[key].Add(-int64(n))
					release()
				}
			})
		}
		callers.Wait()
		assert.Greater(t, min(granted.Load(), cancelled.Load()), int64(500))
		assert.Zero(t, s.Keys())
	})
}
