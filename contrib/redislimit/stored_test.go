package redislimit_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
)

// load puts a sample from testdata under a key. Each sample was written by the script
// of its release or format, at the instant when a world begins, and must never be changed.
func (w *world) load(sample, key string) {
	text, err := os.ReadFile("testdata/stored.json")
	require.NoError(w.t, err)
	var samples map[string]map[string]string
	require.NoError(w.t, json.Unmarshal(text, &samples))
	w.outside(func(c *redis.Client) { err = c.HSet(context.Background(), key, samples[sample]).Err() })
	require.NoError(w.t, err)
}

func TestALimitThatAReleaseStoredOpensWhole(t *testing.T) {
	run := inBubble(t)
	for sample, want := range map[string]struct{ four, ten time.Duration }{ // hours until so many permits
		"9251351-used":         {1, 7},
		"9251351-held":         {8, 14},
		"37ff7ef-used":         {1, 7},
		"37ff7ef-held":         {8, 14},
		"37ff7ef-debt":         {9, 15},
		"37ff7ef-reserved":     {7, 13},
		"37ff7ef-then-9251351": {1, 7},
	} {
		t.Run(sample, func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				w.load(sample, key)
				l := w.limiter(0, hourly, 10)
				assert.Equal(t, want.four*time.Hour, waitFor(t, l, 4))
				assert.Equal(t, want.ten*time.Hour, waitFor(t, l, 10))
			})
		})
	}
}

func TestAStoredCalendarOpensWhole(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.load("calendar 1", key)
		_, expires, err := w.calendar(10).ChargeUntil(t.Context(), 1)
		require.NoError(t, err)
		assert.Equal(t, 5*time.Hour, time.Until(expires))
		assert.Equal(t, 2, drain(t, w.calendar(10)))
	})
}

// Of five slots, two processes hold four, and one of them waits for two more.
func TestStoredSlotsOpenWhole(t *testing.T) {
	run := inBubble(t)
	for n, want := range map[int]time.Duration{1: 4 * time.Second, 2: 12 * time.Second} {
		run(t, func(t *testing.T, w *world) {
			w.load("slots 1", "limit:")
			assert.Equal(t, want, took(func() { mustAcquire(t, newSlots(t, w.client(0), sized(5)), "", n).release() }))
		})
	}
}

// released is a client that runs the latest release's script in place of today's.
type released struct {
	distant
	source string
}

func (r released) EvalSha(ctx context.Context, _ string, keys []string, args ...any) *redis.Cmd {
	return r.Eval(ctx, r.source, keys, args...)
}

func TestPoolsOfTheLatestReleaseShareALimitWithTodaysAndLoseNoJob(t *testing.T) {
	source, err := exec.Command("git", "show", "37ff7ef:./bucket.lua", "37ff7ef:./limit.lua").Output()
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("this needs a clone with its history:", err)
	}
	require.NoError(t, err)
	simulate(t, func(t *testing.T, w *world) {
		const rate, jobs = 50, 100
		log := ratetest.NewLog()
		var running sync.WaitGroup
		for _, client := range []redis.UniversalClient{released{w.client(2 * ms), string(source)}, w.client(2 * ms)} {
			l, err := redislimit.New(client, key, perSecond(rate), 1)
			require.NoError(t, err)
			running.Go(func() {
				p, err := pool.New(func(context.Context, int) error {
					log.Add()
					return nil
				}, pool.Config[int]{Workers: 4, Quotas: []pool.Quota[int]{{Limiter: l}}})
				require.NoError(t, err)
				for job := range jobs {
					assert.NoError(t, p.Submit(t.Context(), job))
				}
				_, err = p.Shutdown(t.Context())
				assert.NoError(t, err)
			})
		}
		running.Wait()
		assert.Len(t, log.Times(), 2*jobs)
		assert.NoError(t, ratetest.Check(log.Times(), rate, 1))
		assert.Less(t, log.Now(), 4100*ms)
	})
}
