package pool_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

// Each pool is closed in mid-run, and the next starts from what it left.
func TestAnyMixEndsAnOrderedKeysJobsInOrderAcrossRestarts(t *testing.T) {
	forEachMix(t, func(m *mix) {
		d, cfg := m.rng, m.cfg
		var mu sync.Mutex
		var ended [3][]int
		attempts := map[int]int{}
		handle := func(_ context.Context, jobs []int) error {
			mu.Lock()
			attempts[jobs[0]]++
			own := newMixDice(uint64(jobs[0]<<16+attempts[jobs[0]]) ^ uint64(cfg.Capacity)<<32)
			mu.Unlock()
			time.Sleep(own.upTo(50 * time.Millisecond))
			return m.drawResult(own).err
		}
		config := pool.Config[int]{
			Workers: cfg.Workers, Limit: cfg.Limit, Breaker: cfg.Breaker, MaxAttempts: 1 + d.IntN(4),
			Priority: func(id int) int { return id % 5 },
			Keys:     pool.Keys[int]{Of: func(id int) string { return "abc"[id%3:][:1] }, Ordered: true},
			OnDone: func(id int, _ error) {
				time.Sleep(time.Duration(id%7) * time.Millisecond)
				mu.Lock()
				defer mu.Unlock()
				ended[id%3] = append(ended[id%3], id)
			},
		}
		batch := pool.BatchConfig[int]{MaxSize: 1 + d.IntN(3)*d.IntN(2)}

		var left, removed []int
		offered := 0
		for life := range 5 {
			p, err := pool.NewBatched(handle, batch, config)
			require.NoError(m.t, err)
			for range d.IntN(30) {
				left, offered = append(left, offered), offered+1
			}
			for _, id := range left {
				require.NoError(m.t, p.TrySubmit(context.Background(), id))
			}
			time.Sleep(d.upTo(300 * time.Millisecond))
			unlucky := d.IntN(11)
			removed = append(removed, p.Remove(func(id int) bool { return id%11 == unlucky })...)
			switch ctx := within(m.t, d.upTo(500*time.Millisecond)); {
			case life == 4:
				left, err = p.Shutdown(within(m.t, 24*time.Hour))
				require.NoError(m.t, err)
			case d.oneIn(2):
				left, _ = p.Shutdown(ctx) // the error only says whether time ran out
			default:
				left, _ = p.Stop(ctx)
			}
			<-p.Done()
		}

		for _, ids := range ended {
			require.IsIncreasing(m.t, ids)
		}
		require.ElementsMatch(m.t, slices.Collect(upTo(offered)), slices.Concat(ended[0], ended[1], ended[2], removed))
	})
}
