package redislimit_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/ticker"
)

func always(r ticker.Rate, burst int) func(string) (ticker.Rate, int) {
	return func(string) (ticker.Rate, int) { return r, burst }
}

func newKeyed(t *testing.T, client redis.UniversalClient, limit func(string) (ticker.Rate, int)) *redislimit.Keyed {
	keyed, err := redislimit.NewKeyed(client, "quota:", limit)
	require.NoError(t, err)
	return keyed
}

func TestAKeyedRefusesBadArgumentsAndBadPlansByName(t *testing.T) {
	refused := func(want string, err error) {
		require.ErrorIs(t, err, ticker.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
	client := &redis.Client{}
	_, err := redislimit.NewKeyed(nil, "quota:", always(hourly, 1))
	refused("client", err)
	_, err = redislimit.NewKeyed(client, "", always(hourly, 1))
	refused("prefix", err)
	_, err = redislimit.NewKeyed(client, "quota:", nil)
	refused("limit", err)

	refused("rate", newKeyed(t, client, always(ticker.Rate{}, 1)).For("a").WaitN(t.Context(), 1))
	refused("burst", newKeyed(t, client, always(hourly, 0)).Hold(t.Context(), "a", time.Second))
}

func TestEachKeyHasItsOwnPlanLevelAndHoldAcrossProcesses(t *testing.T) {
	n := newNetwork(t, 0)
	plans := func(key string) (ticker.Rate, int) { return hourly, 1 + len(key) }
	a, b := newKeyed(t, n.client(), plans), newKeyed(t, n.client(), plans)
	expect := func(key string, permits int, want time.Duration) {
		t.Helper()
		wait, ok, err := b.TryN(t.Context(), key, permits)
		require.NoError(t, err)
		assert.Equal(t, want == 0, ok)
		assert.InDelta(t, want, wait, slack)
	}
	require.NoError(t, a.For("acme").WaitN(t.Context(), 5))
	require.NoError(t, a.Hold(t.Context(), "a, b\n", 3*time.Hour))
	expect("acme", 2, 2*time.Hour)
	expect("a, b\n", 1, 3*time.Hour)
	expect("", 1, 0)
	assert.ErrorIs(t, a.For("").WaitN(t.Context(), 2), ticker.ErrTooLarge)
	assert.ElementsMatch(t, []string{"quota:acme", "quota:a, b\n", "quota:"}, n.admin.Keys(t.Context(), "*").Val())
}

func TestALimiterFromForStaysRightHoweverLongItIsKept(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		keyed := newKeyed(t, w.client(0), always(perSecond(1), 1000))
		kept := keyed.For("acme").(ticker.Charger)
		settle := mustCharge(t, kept, 1000)
		time.Sleep(time.Minute)
		settle(900)
		require.NoError(t, keyed.For("acme").WaitN(t.Context(), 160))
		assert.Equal(t, time.Second, took(func() { mustCharge(t, kept, 1) }))
	})
}

func TestAChangeOfPlanReachesThoseWhoAreWaiting(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		var upgraded atomic.Bool
		keyed := newKeyed(t, w.client(0), func(string) (ticker.Rate, int) {
			if upgraded.Load() {
				return perSecond(100), 2
			}
			return hourly, 10
		})
		require.NoError(t, keyed.For("acme").WaitN(t.Context(), 10))
		small, large := make(chan error, 1), make(chan error, 1)
		go func() { small <- keyed.For("acme").WaitN(t.Context(), 1) }()
		synctest.Wait()
		go func() { large <- keyed.For("acme").WaitN(t.Context(), 10) }()
		synctest.Wait()

		upgraded.Store(true)
		assert.Equal(t, 20*ms, took(func() { require.NoError(t, keyed.For("acme").WaitN(t.Context(), 1)) }))
		assert.NoError(t, <-small)
		assert.ErrorIs(t, <-large, ticker.ErrTooLarge)
	})
}

func TestAKeyedFallsBackForEachKeyAndSettlesThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := &scripted{answer: func(int) answer { return answer{err: errors.New("connection refused")} }}
		keyed := newKeyed(t, down, always(perSecond(100), 100))
		require.ErrorIs(t, keyed.For("a").WaitN(t.Context(), 1), ticker.ErrUnavailable)

		local, err := ticker.NewKeyed(always(perSecond(1), 100))
		require.NoError(t, err)
		keyed.SetFallback(local)
		mustCharge(t, keyed.For("a").(ticker.Charger), 100)(30)
		for key, want := range map[string]time.Duration{"a": 30 * time.Second, "b": 0} {
			wait, _, err := keyed.TryN(t.Context(), key, 100)
			require.NoError(t, err)
			assert.Equal(t, want, wait)
		}
	})
}

func TestForIsCheapAndIdleKeysAreLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := &scripted{answer: func(int) answer { return answer{} }}
		keyed := newKeyed(t, client, always(perSecond(1), 1))
		var l ticker.Limiter
		assert.LessOrEqual(t, testing.AllocsPerRun(100, func() { l = keyed.For("acme") }), 1.0)
		assert.Zero(t, client.calls.Load())

		heap := func() float64 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return float64(stats.HeapAlloc)
		}
		const keys, keySize = 2000, 4096
		before := heap()
		for i := range keys {
			require.NoError(t, keyed.For(strings.Repeat("k", keySize)+strconv.Itoa(i)).WaitN(context.Background(), 1))
		}
		assert.Greater(t, heap()-before, float64(keys*keySize))
		time.Sleep(2 * time.Second)
		assert.Less(t, heap()-before, float64(keys*keySize/20))
		assert.NoError(t, l.WaitN(t.Context(), 1))
	})
}
