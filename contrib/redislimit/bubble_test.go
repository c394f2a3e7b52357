package redislimit_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/ticker"
)

// setClock goes before a script, and makes TIME return the last argument.
const setClock = `
local micros, real = tonumber(table.remove(ARGV)), redis
local redis = {pcall = function(command, ...)
  if command == 'TIME' then return {math.floor(micros / 1e6), micros % 1e6} end
  return real.pcall(command, ...)
end}
`

// century puts a bubble's clock after the real one, by which Redis expires keys.
const century = 100 * 365 * 24 * time.Hour

// A world is a real Redis that runs the real script on a synctest bubble's clock,
// so that rates and waits are exact on a busy machine too. The bubble's time
// stands still during a call, because that is made from outside.
type world struct {
	t     *testing.T
	calls atomic.Int64
	step  atomic.Int64 // of Redis's clock, as a Duration

	scripts sync.Map // of *redis.Script, by the hash of the source without setClock

	mu   sync.Mutex
	work chan func(*redis.Client)
	done chan struct{}
}

// inBubble returns a function that runs a test in a new world. They share one server.
func inBubble(t *testing.T) func(t *testing.T, test func(t *testing.T, w *world)) {
	client := redis.NewClient(&redis.Options{Addr: startRedis(t).Addr})
	work, done := make(chan func(*redis.Client)), make(chan struct{})
	go func() {
		defer client.Close()
		for do := range work {
			do(client)
			done <- struct{}{}
		}
	}()
	t.Cleanup(func() { close(work) })
	return func(t *testing.T, test func(t *testing.T, w *world)) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{t: t, work: work, done: done}
			w.flush()
			test(t, w)
			time.Sleep(2 * time.Second) // for the last calls to end
		})
	}
}

func simulate(t *testing.T, test func(t *testing.T, w *world)) { inBubble(t)(t, test) }

func (w *world) outside(do func(*redis.Client)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.work <- do
	<-w.done
}

func (w *world) flush() { w.outside(func(c *redis.Client) { c.FlushAll(context.Background()) }) }

// A distant client is a round trip away from its world.
type distant struct {
	redis.UniversalClient
	*world
	roundTrip time.Duration
	cutOff    *atomic.Bool
}

func (w *world) client(roundTrip time.Duration) distant {
	return distant{world: w, roundTrip: roundTrip, cutOff: new(atomic.Bool)}
}

// EvalSha misses until Eval has shown it the source.
func (d distant) EvalSha(_ context.Context, hash string, keys []string, args ...any) *redis.Cmd {
	if d.cutOff.Load() {
		return redis.NewCmdResult(nil, errors.New("connection refused"))
	}
	script, ok := d.scripts.Load(hash)
	if !ok {
		return redis.NewCmdResult(nil, redis.ErrNoScript)
	}
	d.calls.Add(1)
	time.Sleep(d.roundTrip / 2)
	defer time.Sleep(d.roundTrip / 2)
	args = append(args, time.Now().Add(century+time.Duration(d.step.Load())).UnixMicro())
	var cmd *redis.Cmd
	d.outside(func(c *redis.Client) { cmd = script.(*redis.Script).Run(context.Background(), c, keys, args...) })
	return cmd
}

func (d distant) Eval(ctx context.Context, source string, keys []string, args ...any) *redis.Cmd {
	hash := redis.NewScript(source).Hash()
	d.scripts.Store(hash, redis.NewScript(setClock+source))
	return d.EvalSha(ctx, hash, keys, args...)
}

// Subscribe hears nothing, so in a world a grant of slots comes with the next renewal.
func (distant) Subscribe(ctx context.Context, channels ...string) *redis.PubSub {
	closed := redis.NewClient(&redis.Options{
		Addr:   "127.0.0.1:0",
		Dialer: func(context.Context, string, string) (net.Conn, error) { return nil, redis.ErrClosed },
	})
	subscription := closed.Subscribe(ctx, channels...)
	_, _ = subscription.Close(), closed.Close()
	return subscription
}

// setTime sets Redis's clock, and leaves the processes' as it is.
func (w *world) setTime(to time.Time) { w.step.Store(int64(to.Sub(time.Now().Add(century)))) }

func (w *world) limiter(roundTrip time.Duration, r ticker.Rate, burst int) *redislimit.Limiter {
	l, err := redislimit.New(w.client(roundTrip), key, r, burst)
	require.NoError(w.t, err)
	return l
}

func perSecond(n int) ticker.Rate { return ticker.Per(n, time.Second) }

// during runs the callers at once, each over and over until d has passed.
func during(d time.Duration, callers ...func(ctx context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	defer time.AfterFunc(d, cancel).Stop()
	var wg sync.WaitGroup
	for _, call := range callers {
		wg.Go(func() {
			for ctx.Err() == nil {
				call(ctx)
			}
		})
	}
	wg.Wait()
}

// taking returns a caller that waits for a permit, and adds it to the logs.
func taking(l ticker.Limiter, logs ...*ratetest.Log) func(context.Context) {
	return func(ctx context.Context) {
		if l.WaitN(ctx, 1) == nil {
			for _, log := range logs {
				log.Add()
			}
		}
	}
}

// took returns how long f takes.
func took(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// waitFor returns how far away n permits are, and takes them if they are due.
func waitFor(t *testing.T, l *redislimit.Limiter, n int) time.Duration {
	t.Helper()
	wait, _, err := l.TryN(t.Context(), n)
	require.NoError(t, err)
	return wait
}
