package pool_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

type limiterFunc func(ctx context.Context, n int) error

func (f limiterFunc) WaitN(ctx context.Context, n int) error { return f(ctx, n) }

func meter(t *testing.T, r ticker.Rate, burst int) *ticker.Meter {
	m, err := ticker.NewMeter(r, burst)
	require.NoError(t, err)
	return m
}

func length(job string) int { return len(job) }

func TestAJobPaysEveryQuotaByItsCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		requests, err := ticker.NewWindow(3, time.Minute)
		require.NoError(t, err)
		quotas := []pool.Quota[string]{{Limiter: requests}, {Limiter: meter(t, perSecond(1), 4), Cost: length}}
		r := newRig(t, pool.Config[string]{Workers: 8, Quotas: quotas}, nil)
		r.submit("aaaa", "bb", "", "c")
		r.wait()
		assert.Equal(t, ms(0, 2000, 2000, 60_000), r.Times())
	})
}

func TestARetryPaysTheQuotaAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quotas := []pool.Quota[string]{{Limiter: meter(t, perSecond(1), 1)}}
		r := newRig(t, pool.Config[string]{Workers: 8, MaxAttempts: 3, Quotas: quotas}, failUntil(3))
		require.NoError(t, r.Do(t.Context(), "a"))
		assert.Equal(t, ms(0, 1000, 2000), r.Times())
	})
}

func TestALimitersErrorFailsTheAttemptAndSpendsNoPermit(t *testing.T) {
	bothKinds(t, func(t *testing.T, limit func(ticker.Rate) pool.Limit) {
		calls := 0
		flaky := limiterFunc(func(ctx context.Context, _ int) error {
			assert.Equal(t, "trace", ctx.Value(traceKey{}))
			if calls++; calls <= 3 {
				return errBroken
			}
			return nil
		})
		r := newRig(t, pool.Config[string]{
			Workers: 1, Limit: limit(ticker.Per(1, time.Hour)), MaxAttempts: 2, Backoff: fixedBackoff(time.Second),
			Quotas: []pool.Quota[string]{{Limiter: flaky}},
		}, nil)
		ctx := context.WithValue(t.Context(), traceKey{}, "trace")
		require.ErrorIs(t, r.Do(ctx, "a"), errBroken)
		require.NoError(t, r.Submit(ctx, "b"))
		r.wait()
		assert.Equal(t, map[string][]time.Duration{"b": ms(2000)}, r.attempts)
	})
}

func TestAnImpossibleCostEndsTheJob(t *testing.T) {
	quota := pool.Quota[int]{Limiter: meter(t, perSecond(1), 5), Cost: func(n int) int { return n }}
	p := newPool(t, nothing, pool.Config[int]{Workers: 1, MaxAttempts: 9, Quotas: []pool.Quota[int]{quota}})
	assert.ErrorIs(t, p.Do(t.Context(), 6), ticker.ErrTooLarge)
	assert.ErrorContains(t, p.Do(t.Context(), -1), "invalid Cost: got -1")
	assert.Zero(t, p.Stats().Retried)
}

func TestAJobThatIsPayingCanBeOvertakenRemovedOrHandedBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quotas := []pool.Quota[string]{{Limiter: meter(t, perSecond(1), 1)}}
		r := newRig(t, pool.Config[string]{Workers: 8, Priority: bangs, Quotas: quotas}, nil)
		r.submit("a", "b", "c", "d")
		time.Sleep(500 * time.Millisecond)
		r.submit("e!")
		time.Sleep(time.Second)
		assert.Equal(t, []string{"b"}, r.Remove(func(job string) bool { return job == "b" }))
		time.Sleep(time.Second)
		left, err := r.Stop(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"d"}, left)
		assert.Equal(t, map[string][]time.Duration{"a": ms(0), "e!": ms(1000), "c": ms(2000)}, r.attempts)
		assert.Equal(t, 2500*time.Millisecond, r.Now())
	})
}
