package redislimit_test

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/internal/testprog"
	"github.com/drip/drip/internal/testserver"
	"github.com/drip/drip/ticker"
)

func TestMain(m *testing.M) {
	testprog.Main(child)
	if _, err := exec.LookPath("redis-server"); err != nil && os.Getenv("CI") == "" {
		_ = flag.Set("test.skip", "^Example") // unlike a test, an example cannot skip itself
	}
	goleak.VerifyTestMain(m)
}

// A real Redis keeps the real time, so these tests use rates so slow that the
// expected waits are exact to within the time that a test takes.
const (
	key   = "limit {a b}\n"
	slack = float64(time.Minute)
)

var hourly = ticker.Per(1, time.Hour)

// A process is a client of its own, and a limiter on it.
type process struct {
	*redislimit.Limiter
	client *redis.Client
	t      *testing.T
}

func newProcess(t *testing.T, s *testserver.Server, r ticker.Rate, burst int) process {
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	l, err := redislimit.New(client, key, r, burst)
	require.NoError(t, err)
	return process{l, client, t}
}

// expect tries for n permits, which should be granted, or be the given time away.
func (p process) expect(n int, want time.Duration) {
	p.t.Helper()
	wait, ok, err := p.TryN(p.t.Context(), n)
	require.NoError(p.t, err)
	assert.Equal(p.t, want == 0, ok)
	assert.InDelta(p.t, want, wait, slack)
}

// join starts a wait, and returns once it has its place. leave cancels it.
func (p process) join(ctx context.Context) (result <-chan error, leave func()) {
	last := func() string { return p.client.HGet(ctx, key, "calls").Val() }
	ctx, cancel := context.WithCancel(ctx)
	before, done := last(), make(chan error, 1)
	go func() { done <- p.Wait(ctx) }()
	require.Eventually(p.t, func() bool { return last() != before }, time.Minute, time.Millisecond)
	return done, func() {
		cancel()
		require.ErrorIs(p.t, <-done, context.Canceled)
	}
}

func startRedis(t *testing.T) *testserver.Server { return testserver.Start(t, testserver.Redis()) }

func TestBadArgumentsAreRefusedByName(t *testing.T) {
	client := &redis.Client{}
	refused := func(want string) func(*redislimit.Limiter, error) {
		return func(_ *redislimit.Limiter, err error) {
			require.ErrorIs(t, err, ticker.ErrInvalid)
			assert.ErrorContains(t, err, want)
		}
	}
	refused("client")(redislimit.New(nil, key, hourly, 1))
	refused("key")(redislimit.New(client, "", hourly, 1))
	refused("rate")(redislimit.New(client, key, ticker.Rate{}, 1))
	refused("burst: got 0")(redislimit.New(client, key, hourly, 0))
	refused("ten years")(redislimit.New(client, key, hourly, 100_000))

	l, err := redislimit.New(client, key, hourly, 5)
	require.NoError(t, err)
	assert.ErrorIs(t, l.WaitN(t.Context(), 6), ticker.ErrTooLarge)
	assert.ErrorIs(t, l.WaitN(t.Context(), -1), ticker.ErrInvalid)
	assert.NoError(t, l.WaitN(t.Context(), 0))
}

func TestProcessesShareWeightedPermitsAndATryTakesNothing(t *testing.T) {
	s := startRedis(t)
	a, b := newProcess(t, s, hourly, 10), newProcess(t, s, hourly, 10)
	require.NoError(t, a.WaitN(t.Context(), 7))
	b.expect(5, 2*time.Hour)
	b.expect(3, 0)
	a.expect(1, time.Hour)
	a.expect(1, time.Hour)
}

func TestADeadlineThatCannotBeMetReservesNothing(t *testing.T) {
	p := newProcess(t, startRedis(t), hourly, 1)
	p.expect(1, 0)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Minute)
	defer cancel()
	require.ErrorIs(t, p.Wait(ctx), context.DeadlineExceeded)
	p.expect(1, time.Hour)
}

func TestAPlaceIsGivenBackFromAnywhereInTheLine(t *testing.T) {
	s := startRedis(t)
	a, b := newProcess(t, s, hourly, 1), newProcess(t, s, hourly, 1)
	a.expect(1, 0)
	_, first := a.join(t.Context())
	_, second := b.join(t.Context())
	a.expect(1, 3*time.Hour)
	first()
	a.expect(1, time.Hour)
	second()
	b.expect(1, time.Hour)
}

// twice sends each script call twice, as go-redis does after a network error.
type twice struct{ *redis.Client }

func (c twice) EvalSha(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	c.Client.EvalSha(ctx, sha, keys, args...)
	return c.Client.EvalSha(ctx, sha, keys, args...)
}

func TestACallThatIsSentTwiceCountsOnce(t *testing.T) {
	p := newProcess(t, startRedis(t), hourly, 10)
	p.expect(1, 0)
	l, err := redislimit.New(twice{p.client}, key, hourly, 10)
	require.NoError(t, err)
	doubled := process{l, p.client, t}
	settle, err := l.Charge(t.Context(), 5)
	require.NoError(t, err)
	doubled.expect(10, 6*time.Hour)
	settle(3)
	doubled.expect(10, 4*time.Hour)
	doubled.expect(6, 0)

	_, leave := doubled.join(t.Context())
	p.expect(1, 2*time.Hour)
	leave()
	doubled.expect(1, time.Hour)
}

func TestAHoldStopsOtherProcessesAndLeavesNoBurst(t *testing.T) {
	s := startRedis(t)
	a, b := newProcess(t, s, hourly, 10), newProcess(t, s, hourly, 10)
	require.NoError(t, a.Hold(t.Context(), 5*time.Hour))
	require.NoError(t, a.Hold(t.Context(), time.Second))
	b.expect(1, 5*time.Hour)
	b.expect(3, 7*time.Hour)
	require.NoError(t, a.Hold(t.Context(), 1<<63-1))
	b.expect(1, 10*365*24*time.Hour)
}

func TestAHoldRecallsAPlaceThatAnotherProcessHasReserved(t *testing.T) {
	s, r := startRedis(t), ticker.Per(1, 1500*time.Millisecond)
	a, b := newProcess(t, s, r, 1), newProcess(t, s, r, 1)
	b.expect(1, 0)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	result, _ := b.join(ctx)
	require.NoError(t, a.Hold(ctx, time.Hour))
	assert.ErrorIs(t, <-result, context.DeadlineExceeded)
}

func TestProcessesThatDisagreeWaitAtTheirOwnRates(t *testing.T) {
	s := startRedis(t)
	slow, fast := newProcess(t, s, hourly, 1), newProcess(t, s, ticker.Per(6, time.Hour), 1)
	fast.expect(1, 0)
	slow.expect(1, time.Hour)
	_, leave := slow.join(t.Context())
	defer leave()
	fast.expect(1, 10*time.Minute)
}

func TestAKeyThatHoldsSomethingElseIsAnErrorAndIsLeftAlone(t *testing.T) {
	p, ctx := newProcess(t, startRedis(t), hourly, 1), t.Context()
	local, err := ticker.NewMeter(hourly, 9)
	require.NoError(t, err)
	p.SetFallback(local)
	for _, command := range [][]any{{"SET", key, "text"}, {"HSET", key, "name", "x"}, {"HSET", key, "v", "2"}, {"HSET", key, "v", "1", "calls", ",damaged"}} {
		require.NoError(t, p.client.Del(ctx, key).Err())
		require.NoError(t, p.client.Do(ctx, command...).Err())
		before := p.client.Dump(ctx, key).Val()
		assert.ErrorIs(t, p.Wait(ctx), ticker.ErrInvalid)
		assert.Equal(t, before, p.client.Dump(ctx, key).Val())
	}
}

func TestItSurvivesAFlushedScriptCache(t *testing.T) {
	p := newProcess(t, startRedis(t), hourly, 1)
	p.expect(1, 0)
	require.NoError(t, p.client.ScriptFlush(t.Context()).Err())
	p.expect(1, time.Hour)
}

func TestWhileRedisIsDownItFailsOrUsesTheFallback(t *testing.T) {
	s := startRedis(t)
	p := newProcess(t, s, hourly, 9)
	s.Kill()
	require.ErrorIs(t, p.Wait(t.Context()), redislimit.ErrUnavailable)
	require.ErrorIs(t, p.Hold(t.Context(), time.Second), redislimit.ErrUnavailable)
	_, ok, err := p.TryN(t.Context(), 1)
	require.ErrorIs(t, err, redislimit.ErrUnavailable)
	assert.False(t, ok)

	local, err := ticker.NewMeter(ticker.Per(1, 5*time.Hour), 1)
	require.NoError(t, err)
	p.SetFallback(local)
	require.NoError(t, p.Wait(t.Context()))
	p.expect(1, 5*time.Hour)
}

func TestTheLimitHoldsAgainAfterRedisIsKilledUnderLoad(t *testing.T) {
	const perSecond = 200
	s, log := startRedis(t), ratetest.NewLog()
	ctx, cancel := context.WithCancel(t.Context())
	var (
		wg      sync.WaitGroup
		refused atomic.Int64 // callers that have seen the outage
		back    atomic.Int64 // and have had a permit since
	)
	for range 4 {
		p := newProcess(t, s, ticker.Per(perSecond, time.Second), 1)
		for range 16 {
			wg.Go(func() {
				var failed, recovered sync.Once
				for down := false; ; {
					switch err := p.Wait(ctx); {
					case ctx.Err() != nil:
						return
					case err == nil:
						if log.Add(); down {
							recovered.Do(func() { back.Add(1) })
						}
					default:
						assert.ErrorIs(t, err, redislimit.ErrUnavailable)
						failed.Do(func() { refused.Add(1) })
						down = true
						time.Sleep(10 * time.Millisecond)
					}
				}
			})
		}
	}
	defer wg.Wait()
	defer cancel()
	until := func(what string, done func() bool) {
		require.Eventually(t, done, time.Minute, 10*time.Millisecond, what)
	}

	until("load", func() bool { return len(log.Times()) > 200 })
	s.Kill()
	until("no caller hangs", func() bool { return refused.Load() == 64 })
	require.NoError(t, s.Restart())
	until("every caller recovers", func() bool { return back.Load() == 64 })
	before := len(log.Times())
	until("more load", func() bool { return len(log.Times()) > before+400 })
	// A busy machine can stall a caller between its permit and the log, so this allows for 100 ms.
	assert.Less(t, ratetest.Burst(log.Times(), perSecond), 1+perSecond*0.1)
}
