// These tests call the functions in the manual's Go blocks, as a reader would.
package main

import (
	"context"
	"flag"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/internal/testserver"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

var ms = ratetest.Millis

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// timed runs test in a bubble, and checks when it added to the log.
func timed(t *testing.T, want []time.Duration, test func(t *testing.T, log *ratetest.Log)) {
	synctest.Test(t, func(t *testing.T) {
		log := ratetest.NewLog()
		test(t, log)
		assert.Equal(t, want, log.Times())
	})
}

func logging[T any](log *ratetest.Log) func(context.Context, T) error {
	return func(context.Context, T) error {
		log.Add()
		return nil
	}
}

func submit[T any](t *testing.T, p *pool.Pool[T], jobs ...T) *pool.Pool[T] {
	p.Pause()
	for _, job := range jobs {
		require.NoError(t, p.Submit(t.Context(), job))
	}
	p.Resume()
	return p
}

func finish[T any](t *testing.T, p *pool.Pool[T], jobs ...T) {
	must(submit(t, p, jobs...).Shutdown(t.Context()))
}

// A site answers in memory.
type site http.HandlerFunc

func (s site) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	s(w, req)
	return w.Result(), nil
}

// refusesFirst asks its first caller to wait for the given seconds.
func refusesFirst(log *ratetest.Log, seconds string) site {
	return func(w http.ResponseWriter, _ *http.Request) {
		if log.Add(); len(log.Times()) == 1 {
			w.Header().Set("Retry-After", seconds)
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}
}

func get(through http.RoundTripper) int {
	return must((&http.Client{Transport: through}).Get("http://api.test/")).StatusCode
}

func TestWindow(t *testing.T) {
	timed(t, append(make([]time.Duration, 100), time.Minute), func(t *testing.T, log *ratetest.Log) {
		require.NoError(t, hundredInAnyMinute(t.Context(), 101, log.Add))
	})
}

func TestRateFlag(t *testing.T) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	r := rateFlag(flags)
	require.NoError(t, flags.Parse([]string{"-rate", "5000 per hour"}))
	assert.Equal(t, ticker.Per(5000, time.Hour), *r)
}

func TestDrain(t *testing.T) {
	timed(t, ms(0, 1000), func(t *testing.T, log *ratetest.Log) {
		p := must(pool.New(logging[int](log), pool.Config[int]{Workers: 1, Limit: pool.LeakyBucket(ticker.Per(1, time.Second))}))
		require.NoError(t, drain(submit(t, p, 1, 2, 3, 4), 1500*time.Millisecond, time.Second, func(left []int) error {
			assert.Equal(t, []int{3, 4}, left)
			return nil
		}))
	})
}

func TestLimitedClient(t *testing.T) {
	timed(t, ms(0, 2000, 2100), func(t *testing.T, log *ratetest.Log) {
		client := must(limitedClient(refusesFirst(log, "2")))
		assert.Equal(t, []int{200, 200}, []int{get(client.Transport), get(client.Transport)})
	})
}

func TestAnAdaptiveClientFindsAProtectedServersLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := must(adaptiveTransport(site(must(protect(http.NotFoundHandler())).ServeHTTP)))
		for range 1000 {
			get(transport)
		}
		assert.InEpsilon(t, 5, transport.Rate("api.test").PerSecond(), 0.1)
	})
}

func TestXTimeAsAQuota(t *testing.T) {
	timed(t, ms(0, 500), func(t *testing.T, log *ratetest.Log) {
		finish(t, must(onXTime(rate.NewLimiter(2, 1), logging[string](log))), "a", "b")
	})
}

func TestRedisRecipes(t *testing.T) {
	rdb := redis.NewClient(&redis.Options{Addr: testserver.Start(t, testserver.Redis()).Addr})
	defer rdb.Close()
	log := ratetest.NewLog()
	finish(t, must(sharedPool(rdb, logging[string](log))), make([]string, 11)...)
	assert.Len(t, log.Times(), 11)
	assert.GreaterOrEqual(t, log.Now(), 100*time.Millisecond)

	var cfg river.Config
	require.NoError(t, limitEmail(&cfg, rdb))
	work := func(kind string, result error) error {
		return cfg.Plugins[0].(rivertype.WorkerMiddleware).Work(t.Context(), &rivertype.JobRow{Kind: kind}, func(context.Context) error { return result })
	}
	require.Error(t, work("email", pool.Throttled(nil, time.Hour)))
	assert.ErrorAs(t, work("email", nil), new(*river.JobSnoozeError))
	assert.NoError(t, work("resize", nil))

	vendor := refusesFirst(ratetest.NewLog(), "3600")
	assert.Equal(t, 429, get(must(sharedTransport(rdb, vendor))))
	_, err := (&http.Client{Transport: must(sharedTransport(rdb, vendor)), Timeout: 30 * time.Second}).Get("http://api.test/")
	assert.ErrorIs(t, err, context.DeadlineExceeded, "the other process is held")
}
