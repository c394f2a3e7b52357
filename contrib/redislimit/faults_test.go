package redislimit_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/internal/testserver"
	"github.com/drip/drip/ticker"
)

// A network is a real Redis behind a proxy. These tests run on the real clock, so
// they assert only what a busy machine cannot upset.
type network struct {
	*testserver.Proxy
	server *testserver.Server
	admin  *redis.Client // not through the proxy
	t      *testing.T
}

func newNetwork(t *testing.T, roundTrip time.Duration) *network {
	n := &network{server: startRedis(t), t: t}
	var err error
	n.Proxy, err = n.server.Proxy()
	require.NoError(t, err)
	t.Cleanup(n.Stop)
	n.SetDelay(roundTrip)
	n.admin = n.connect(&redis.Options{Addr: n.server.Addr})
	return n
}

func (n *network) connect(options *redis.Options) *redis.Client {
	client := redis.NewClient(options)
	n.t.Cleanup(func() { assert.NoError(n.t, client.Close()) })
	return client
}

func (n *network) client() *redis.Client { return n.connect(&redis.Options{Addr: n.Addr}) }

func (n *network) process(r ticker.Rate, burst int) process { return n.processOn(n.client(), r, burst) }

func (n *network) processOn(client redis.UniversalClient, r ticker.Rate, burst int) process {
	l, err := redislimit.New(client, key, r, burst)
	require.NoError(n.t, err)
	return process{l, n.admin, n.t}
}

func (n *network) do(command ...any) {
	n.t.Helper()
	require.NoError(n.t, n.admin.Do(n.t.Context(), command...).Err())
}

// counted is a fallback that counts its waits.
type counted struct {
	ticker.Limiter
	waits atomic.Int64
}

func newCounted(t *testing.T, r ticker.Rate, burst int) *counted {
	meter, err := ticker.NewMeter(r, burst)
	require.NoError(t, err)
	return &counted{Limiter: meter}
}

func (c *counted) WaitN(ctx context.Context, n int) error {
	c.waits.Add(1)
	return c.Limiter.WaitN(ctx, n)
}

// crowd calls f from n goroutines at once, and returns the first error.
func crowd(n int, f func(i int) error) error {
	var (
		wg    sync.WaitGroup
		first atomic.Pointer[error]
	)
	for i := range n {
		wg.Go(func() {
			if err := f(i); err != nil {
				first.CompareAndSwap(nil, &err)
			}
		})
	}
	if wg.Wait(); first.Load() != nil {
		return *first.Load()
	}
	return nil
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	require.Eventually(t, done, time.Minute, 5*ms, what)
}

func TestANewPlanAppliesAtOnceToAQuotaThatIsUsedUp(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 2*ms)
	daily := n.process(ticker.Per(1000, 24*time.Hour), 1000)
	daily.expect(1000, 0)
	_, leave := daily.join(t.Context())
	defer leave()

	raised := n.process(perSecond(100), 1000)
	wait, _, err := raised.TryN(t.Context(), 1)
	require.NoError(t, err)
	assert.LessOrEqual(t, wait, 10*ms)
	wait, _, err = raised.TryN(t.Context(), 900)
	require.NoError(t, err)
	assert.InDelta(t, 7*time.Second, wait, float64(2*time.Second+20*ms), "the new plan brings no fresh burst")
}

func TestAKeyOutlivesTheSlowestPlanThatUsesIt(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 0)
	n.process(hourly, 10).expect(10, 0)
	require.NoError(t, n.process(perSecond(1000), 1).Wait(t.Context()))
	assert.InDelta(t, 10*time.Hour, n.admin.PTTL(t.Context(), key).Val(), slack)
}

func TestACrowdSeesNoErrorFromADistantRedis(t *testing.T) {
	t.Run("30,000 waiters", func(t *testing.T) {
		p := newNetwork(t, 20*ms).process(perSecond(50_000), 1000)
		assert.NoError(t, crowd(30_000, func(int) error { return p.Wait(t.Context()) }))
	})
	t.Run("2,000 tries", func(t *testing.T) {
		p := newNetwork(t, 20*ms).process(hourly, 700)
		var granted atomic.Int64
		assert.NoError(t, crowd(2000, func(int) error {
			_, ok, err := p.TryN(t.Context(), 1)
			if ok {
				granted.Add(1)
			}
			return err
		}))
		assert.EqualValues(t, 700, granted.Load())
	})
	t.Run("2,000 keys", func(t *testing.T) {
		n := newNetwork(t, 20*ms)
		keyed, err := redislimit.NewKeyed(n.connect(&redis.Options{Addr: n.Addr, PoolSize: 20}), "quota:", always(hourly, 1))
		require.NoError(t, err)
		assert.NoError(t, crowd(2000, func(i int) error { return keyed.For(fmt.Sprint(i)).WaitN(t.Context(), 1) }))
	})
}

func TestACrowdDoesNotSpillOntoTheFallback(t *testing.T) {
	t.Parallel()
	p, local := newNetwork(t, 20*ms).process(perSecond(100), 1), newCounted(t, perSecond(50), 1)
	p.SetFallback(local)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	log := ratetest.NewLog()
	require.ErrorIs(t, crowd(2000, func(int) error {
		err := p.Wait(ctx)
		if err == nil {
			if log.Add(); len(log.Times()) >= 120 { // longer than a call may take
				cancel()
			}
		}
		return err
	}), context.Canceled)
	assert.Zero(t, local.waits.Load())
	assert.GreaterOrEqual(t, log.Now(), 1190*ms)
}

func TestARedisThatRefusesWritesIsUnavailableUntilItTakesThem(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		refuse, allow func(n *network)
	}{
		"OOM": {
			func(n *network) { n.do("CONFIG", "SET", "maxmemory", 1) },
			func(n *network) { n.do("CONFIG", "SET", "maxmemory", 0) },
		},
		"READONLY": {
			func(n *network) {
				host, port, _ := strings.Cut(startRedis(n.t).Addr, ":")
				n.do("REPLICAOF", host, port)
			},
			func(n *network) { n.do("REPLICAOF", "NO", "ONE") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t, 2*ms)
			p := n.process(hourly, 1)
			p.expect(1, 0) // so that a try is refused, and has no need to write
			tt.refuse(n)
			for start := time.Now(); time.Since(start) < 500*ms; time.Sleep(ms) { // several probes
				_, _, err := p.TryN(t.Context(), 1)
				require.ErrorIs(t, err, ticker.ErrUnavailable)
				require.ErrorContains(t, err, name)
			}
			local := newCounted(t, ticker.Unlimited(), 1)
			p.SetFallback(local)
			assert.Less(t, took(func() {
				for range 1000 {
					require.NoError(t, p.Wait(t.Context()))
				}
			}), 1000*2*ms, "they do not each ask Redis")
			assert.EqualValues(t, 1000, local.waits.Load())

			tt.allow(n)
			eventually(t, "Redis is used again", func() bool { return p.Hold(t.Context(), ms) == nil })
		})
	}
}

func TestThoseWaitingForTheFallbackReturnWhenRedisDoes(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 2*ms)
	p, local := n.process(perSecond(1000), 10), newCounted(t, perSecond(5), 1)
	p.SetFallback(local)
	n.do("CONFIG", "SET", "maxmemory", 1)
	done := make(chan error)
	go func() { done <- crowd(500, func(int) error { return p.Wait(t.Context()) }) }()
	eventually(t, "all wait for the fallback", func() bool { return local.waits.Load() == 500 })
	n.do("CONFIG", "SET", "maxmemory", 0)
	assert.Less(t, took(func() { assert.NoError(t, <-done) }), 50*time.Second, "the fallback alone would take 100 s")
}

func TestACallWhoseReplyIsLostCountsOnce(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 2*ms)
	p := n.process(hourly, 10)
	p.expect(1, 0)

	n.LoseNextReply()
	settle := mustCharge(t, p, 4)
	p.expect(10, 5*time.Hour)

	n.LoseNextReply()
	settle(3)
	p.expect(10, 4*time.Hour)

	n.LoseNextReply()
	p.expect(6, 0)
	p.expect(10, 10*time.Hour)
}

func TestCutConnectionsCostNoPermitAndNoError(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 2*ms)
	p := n.process(hourly, 100)
	for i := range 30 {
		cut := time.AfterFunc(time.Duration(i)*100*time.Microsecond, n.Cut) // on the way there, or back
		require.NoError(t, p.Wait(t.Context()))
		cut.Stop()
	}
	p.expect(100, 30*time.Hour)
}

func TestASilentRedisIsAnOutageAndNotTheCallersTimeout(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 2*ms)
	p := n.process(perSecond(100), 1)
	require.NoError(t, p.Wait(t.Context()))
	n.DropReplies(true)
	err := p.Wait(t.Context())
	require.ErrorIs(t, err, redislimit.ErrUnavailable)
	require.ErrorIs(t, err, ticker.ErrUnavailable)
	assert.False(t, os.IsTimeout(err))
	n.DropReplies(false)
	eventually(t, "Redis is used again", func() bool { return p.Wait(t.Context()) == nil })
}

func TestCancelledWaitersLeaveNoGap(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 2*ms)
	a, b := n.process(perSecond(10), 1), n.process(perSecond(10), 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var served atomic.Int64
	require.ErrorIs(t, crowd(500, func(int) error {
		err := a.Wait(ctx)
		if err == nil && served.Add(1) == 3 {
			cancel()
		}
		return err
	}), context.Canceled)
	for _, p := range []process{a, b} {
		wait, _, err := p.TryN(t.Context(), 1)
		require.NoError(t, err)
		assert.LessOrEqual(t, wait, 100*ms)
	}
}

// hourAhead runs the script as a Redis would whose clock is an hour ahead.
type hourAhead struct{ *redis.Client }

func (hourAhead) EvalSha(context.Context, string, []string, ...any) *redis.Cmd {
	return redis.NewCmdResult(nil, redis.ErrNoScript)
}

func (c hourAhead) Eval(ctx context.Context, source string, keys []string, args ...any) *redis.Cmd {
	return c.Client.Eval(ctx, setClock+source, keys, append(args, time.Now().Add(time.Hour).UnixMicro())...)
}

func TestAClockThatStepsBackMakesNobodyWaitLonger(t *testing.T) {
	t.Parallel()
	n, r := newNetwork(t, 2*ms), ticker.Per(1, 10*time.Minute)
	n.processOn(hourAhead{n.client()}, r, 2).expect(1, 0)
	after := n.process(r, 2)
	after.expect(1, 0)
	after.expect(1, 10*time.Minute)
	assert.InDelta(t, 20*time.Minute, n.admin.PTTL(t.Context(), key).Val(), slack)
}

func TestTheManualsACLIsEnoughAndAMissingCommandIsNamed(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/processes.md")
	require.NoError(t, err)
	_, rule, found := strings.Cut(string(manual), "\nACL SETUSER ")
	require.True(t, found)
	rule, _, _ = strings.Cut(rule, "\n")
	setUser := []any{"ACL", "SETUSER"}
	for word := range strings.FieldsSeq(rule) {
		setUser = append(setUser, word)
	}

	n := newNetwork(t, 0)
	user := func() *redis.Client {
		return n.connect(&redis.Options{Addr: n.Addr, Username: "drip", Password: "secret"})
	}
	try := func(without ...any) error {
		n.do("FLUSHALL")
		n.do("SCRIPT", "FLUSH")
		n.do(append(setUser, without...)...)
		client := user()
		l, err := redislimit.New(client, "limit:a", hourly, 1)
		require.NoError(t, err)
		calendar, err := redislimit.NewCalendar(client, "limit:b", 1, ticker.Daily(time.UTC))
		require.NoError(t, err)
		return errors.Join(l.Wait(t.Context()), l.Hold(t.Context(), time.Second), calendar.Wait(t.Context()))
	}
	require.NoError(t, try())
	handsOverPromptly(t, user(), user(), "")

	// Slots work without the last two, but slowly.
	commands := strings.Split(strings.TrimSuffix(rule, " +publish +subscribe"), " +")[1:]
	require.NotEmpty(t, commands)
	for _, command := range commands {
		err := try("-" + command)
		require.ErrorIs(t, err, redislimit.ErrUnavailable, command)
		assert.Regexp(t, fmt.Sprintf(`(?i)\b%s\b`, command), err.Error())
	}
}

func TestAnEvictedKeyStartsFullAndForgetsItsHold(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 0)
	p := n.process(hourly, 5)
	require.NoError(t, p.Hold(t.Context(), time.Hour))
	n.do("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	n.do("CONFIG", "SET", "maxmemory", 1)
	eventually(t, "eviction", func() bool { return n.admin.Exists(t.Context(), key).Val() == 0 })
	n.do("CONFIG", "SET", "maxmemory", 0)
	p.expect(5, 0)
}
