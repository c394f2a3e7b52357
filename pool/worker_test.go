package pool_test

import (
	"context"
	"errors"
	"log"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// crashes are the two ways in which a function fails to return.
var crashes = map[string]func(){"panic": func() { panic(errBroken) }, "Goexit": runtime.Goexit}

func TestACrashInAnyFunctionEndsOnlyThatJob(t *testing.T) {
	for how, crash := range crashes {
		for _, where := range []string{"handler", "Cost", "Limiter", "Backoff", "OnDone"} {
			t.Run(how+" in "+where, func(t *testing.T) {
				logged := captureLog(t)
				synctest.Test(t, func(t *testing.T) { testCrash(t, where, crash) })
				assert.Equal(t, where == "OnDone", strings.Contains(logged.String(), "OnDone did not return"))
			})
		}
	}
}

func testCrash(t *testing.T, where string, crash func()) {
	at := func(place string, bad bool) {
		if place == where && bad {
			crash()
		}
	}
	var priced sync.Map
	r := newRig(t, pool.Config[string]{
		Workers:     2,
		MaxAttempts: 2,
		Backoff:     func(_ string, _ int, _ error) time.Duration { at("Backoff", true); return 0 },
		OnDone:      func(job string, _ error) { at("OnDone", job[0] == 'x') },
		Quotas: []pool.Quota[string]{{
			Limiter: limiterFunc(func(_ context.Context, n int) error { at("Limiter", n == 2); return nil }),
			Cost: func(job string) int {
				_, again := priced.Swap(job, true) // the first time is the submitter's
				at("Cost", again)
				return len(job)
			},
		}},
	}, func(_ context.Context, job string, _ int) error {
		if at("handler", job[0] == 'x'); job[0] == 'x' {
			return errBroken
		}
		time.Sleep(time.Second)
		return nil
	})
	r.submit("x1", "x2", "x3", "x4", "x5")
	r.wait()
	r.submit("a", "b", "c")
	r.wait()

	assert.Equal(t, 2*time.Second, r.Now(), "the pool still has two workers")
	assert.EqualValues(t, 3, r.Stats().Succeeded)
	assert.Len(t, r.results, 8)
	if where != "OnDone" {
		var crashed *pool.PanicError
		require.ErrorAs(t, r.results["x5"], &crashed)
		assert.Contains(t, string(crashed.Stack), "testCrash")
		assert.Equal(t, crashed.Value != nil, errors.Is(crashed, errBroken))
		assert.Zero(t, r.Stats().Retried)
	}
}

func TestAPanicWhileClassifyingRefusesTheJob(t *testing.T) {
	for _, cfg := range []pool.Config[string]{
		{Workers: 1, Priority: func(job string) int { return int(job[0]) }},
		{Workers: 1, Keys: pool.Keys[string]{Of: firstLetter}},
		{Workers: 1, Keys: pool.Keys[string]{Of: strings.ToLower, Limit: func(key string) pool.Limit { return pool.LeakyBucket(perSecond(int(key[0]))) }}},
	} {
		r := newRig(t, cfg, nil)
		var crashed *pool.PanicError
		require.ErrorAs(t, r.Submit(t.Context(), ""), &crashed)
		require.NoError(t, r.Do(t.Context(), "a"))
		assert.Equal(t, []string{"a"}, r.order)
	}
}

func TestTimeoutCountsFromTheStartOfEachAttempt(t *testing.T) {
	bothKinds(t, func(t *testing.T, limit func(ticker.Rate) pool.Limit) {
		cfg := pool.Config[string]{Workers: 1, Limit: limit(ticker.Per(1, time.Minute)), Timeout: time.Second, MaxAttempts: 2}
		r := newRig(t, cfg, func(ctx context.Context, _ string, _ int) error {
			<-ctx.Done()
			return context.Cause(ctx)
		})
		require.ErrorIs(t, r.Do(t.Context(), "a"), context.DeadlineExceeded)
		assert.Equal(t, 61*time.Second, r.Now())
	})
}

func TestWithoutOnDoneFailuresAreLogged(t *testing.T) {
	logged := captureLog(t)
	p := newPool(t, func(_ context.Context, err error) error { return err }, pool.Config[error]{Workers: 1})
	require.NoError(t, p.Submit(t.Context(), nil))
	require.NoError(t, p.Submit(t.Context(), errors.New("two\nlines")))
	require.NoError(t, p.WaitIdle(t.Context()))
	assert.Contains(t, logged.String(), `job failed err="two\nlines"`)
	assert.Equal(t, 1, strings.Count(logged.String(), "\n"))
}

// captureLog collects what the default slog logger writes.
// A capturedLog may be read while the pool writes to it.
type capturedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *capturedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *capturedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func captureLog(t *testing.T) *capturedLog {
	var logged capturedLog
	previous := log.Writer()
	log.SetOutput(&logged)
	t.Cleanup(func() { log.SetOutput(previous) })
	return &logged
}
