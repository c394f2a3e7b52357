package redislimit_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// fallingBack returns a limiter with a Meter for its fallback, and its client.
func (w *world) fallingBack(r ticker.Rate, burst, localBurst int) (*redislimit.Limiter, distant) {
	client := w.client(0)
	l, err := redislimit.New(client, key, r, burst)
	require.NoError(w.t, err)
	local, err := ticker.NewMeter(r, localBurst)
	require.NoError(w.t, err)
	l.SetFallback(local)
	return l, client
}

func TestAJobThatIsTooLargeForTheFallbackWaitsForRedis(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 0)
	shared, local := n.process(ticker.Per(90_000, time.Minute), 90_000), newCounted(t, ticker.Per(9000, time.Minute), 9000)
	shared.SetFallback(local)
	p, err := pool.New(func(context.Context, int) error { return nil }, pool.Config[int]{
		Workers: 1,
		Quotas:  []pool.Quota[int]{{Limiter: shared.Limiter, Cost: func(tokens int) int { return tokens }}},
	})
	require.NoError(t, err)
	n.server.Kill()
	require.NoError(t, p.Submit(t.Context(), 10_000))
	eventually(t, "the fallback is asked", func() bool { return local.waits.Load() > 0 })
	require.NoError(t, n.server.Restart())
	_, err = p.Shutdown(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 1, p.Stats().Succeeded)
}

func TestWhatTheFallbackCannotGiveHoldsUpNothingThatItCan(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		l, client := w.fallingBack(perSecond(100), 100, 10)
		client.cutOff.Store(true)
		time.AfterFunc(time.Second, func() { assert.Zero(t, took(func() { mustCharge(t, l, 10) })) })
		time.AfterFunc(time.Minute-ms, func() { client.cutOff.Store(false) })
		_, _, err := l.TryN(t.Context(), 11)
		require.ErrorIs(t, err, redislimit.ErrUnavailable)
		assert.Equal(t, time.Minute, took(func() { mustCharge(t, l, 11) }))
	})
}

func TestAFallbackKeepsAHold(t *testing.T) {
	run := inBubble(t)
	for name, hold := range map[string]func(t *testing.T, w *world, l *redislimit.Limiter, client distant){
		"made before the outage": func(t *testing.T, _ *world, l *redislimit.Limiter, _ distant) {
			require.NoError(t, l.Hold(t.Context(), time.Hour))
		},
		"made during it": func(t *testing.T, _ *world, l *redislimit.Limiter, client distant) {
			client.cutOff.Store(true)
			require.ErrorIs(t, l.Hold(t.Context(), time.Hour), redislimit.ErrUnavailable)
		},
		"made by another process": func(t *testing.T, w *world, l *redislimit.Limiter, _ distant) {
			require.NoError(t, w.limiter(0, perSecond(1), 10).Hold(t.Context(), time.Hour))
			require.Equal(t, time.Hour, waitFor(t, l, 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				l, client := w.fallingBack(perSecond(1), 10, 10)
				defer client.cutOff.Store(false)
				hold(t, w, l, client)
				time.Sleep(59 * time.Minute)
				client.cutOff.Store(true)
				assert.Equal(t, time.Minute, waitFor(t, l, 1))
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				assert.Zero(t, took(func() { require.ErrorIs(t, l.Wait(ctx), context.DeadlineExceeded) }))
				assert.Equal(t, time.Minute, took(func() { require.NoError(t, l.Wait(t.Context())) }))
				assert.Equal(t, time.Second, waitFor(t, l, 1), "with no burst")
			})
		})
	}
}

func TestAHoldReachesThoseWhoAlreadyWaitForTheFallback(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		l, client := w.fallingBack(ticker.Per(1, 10*time.Second), 1, 1)
		client.cutOff.Store(true)
		defer client.cutOff.Store(false)
		require.NoError(t, l.Wait(t.Context()))
		time.AfterFunc(time.Second, func() { _ = l.Hold(t.Context(), time.Minute) })
		assert.Equal(t, 61*time.Second, took(func() { require.NoError(t, l.Wait(t.Context())) }))
	})
}

func TestAHoldAndADebtFromAnOutageReachRedisWhenItIsBack(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 0)
	p := n.process(hourly, 10)
	settle := mustCharge(t, p, 1)
	n.server.Kill()
	require.ErrorIs(t, p.Hold(t.Context(), 5*time.Hour), redislimit.ErrUnavailable)
	settle(4)
	require.NoError(t, n.server.Restart())
	eventually(t, "the key is written", func() bool { return n.admin.HGet(t.Context(), key, "hold").Val() > "0" })
	n.process(hourly, 10).expect(1, 8*time.Hour)
}

func TestADebtIsRecordedByTheTimeThatShutdownReturns(t *testing.T) {
	t.Parallel()
	n, daily := newNetwork(t, 2*ms), ticker.Per(1000, 24*time.Hour)
	for range 20 {
		n.do("FLUSHALL")
		client := redis.NewClient(&redis.Options{Addr: n.Addr})
		p, err := pool.New(func(context.Context, int) error { return nil }, pool.Config[int]{Workers: 1, Quotas: []pool.Quota[int]{{
			Limiter: n.processOn(client, daily, 1000).Limiter,
			Cost:    func(int) int { return 1 },
			Used:    func(int, error) int { return 1000 },
		}}})
		require.NoError(t, err)
		require.NoError(t, p.Submit(t.Context(), 0))
		_, err = p.Shutdown(t.Context())
		require.NoError(t, err)
		require.NoError(t, client.Close())
		n.processOn(n.admin, daily, 1000).expect(1000, 24*time.Hour)
	}
}

func TestABadKeyFailsAlone(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 0)
	n.do("ACL", "SETUSER", "drip", "on", ">secret", "~quota:[a-d]", "+@all")
	n.do("SET", "quota:a", "text")
	n.do("HSET", "quota:b", "v", "2")
	n.do("HSET", "quota:c", "v", "1", "calls", ",damaged")
	keyed := newKeyed(t, n.connect(&redis.Options{Addr: n.Addr, Username: "drip", Password: "secret"}), always(hourly, 10))
	for tenant, want := range map[string]error{"a": ticker.ErrInvalid, "b": ticker.ErrInvalid, "c": ticker.ErrInvalid, "forbidden": ticker.ErrUnavailable} {
		assert.ErrorIs(t, keyed.For(tenant).WaitN(t.Context(), 1), want, tenant)
		assert.NoError(t, keyed.For("d").WaitN(t.Context(), 1), tenant)
	}
}
