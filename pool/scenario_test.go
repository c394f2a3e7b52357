package pool_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

var errScenarioPending = errors.New("the job has not ended")

// A scenario is a rig whose every wait has a bound, and whose records may be read while it runs.
type scenario struct{ *rig }

func newScenario(t *testing.T, cfg pool.Config[string], handle func(ctx context.Context, job string, attempt int) error) scenario {
	t.Helper()
	return scenario{newRig(t, cfg, handle)}
}

// scenarioCase runs a subtest in a bubble of its own.
func scenarioCase(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// scenarioJobs returns n jobs, named by the prefix and a number from 0.
func scenarioJobs(prefix string, n int) []string {
	jobs := make([]string, n)
	for i := range jobs {
		jobs[i] = prefix + strconv.Itoa(i)
	}
	return jobs
}

// scenarioWork takes d, or returns ctx's error when that ends.
func scenarioWork(ctx context.Context, d time.Duration) error {
	if d == 0 { // see pace.Later
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// scenarioSleep lets d pass, and all that is due by then happen.
func scenarioSleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// scenarioOutage returns a handler that gives err for the next d, and then succeeds.
func scenarioOutage(d time.Duration, err error) func(context.Context, string, int) error {
	end := time.Now().Add(d)
	return func(context.Context, string, int) error {
		if time.Now().Before(end) {
			return err
		}
		return nil
	}
}

func scenarioMeter(t *testing.T, r ticker.Rate, burst int) *ticker.Meter {
	m, err := ticker.NewMeter(r, burst)
	require.NoError(t, err)
	return m
}

// offer submits jobs in turn from another goroutine, which waits for room until the test ends.
func (s scenario) offer(jobs ...string) {
	background(func() error {
		for _, job := range jobs {
			if err := s.Submit(s.t.Context(), job); err != nil {
				return err
			}
		}
		return nil
	})
}

// finishWithin fails the test unless every job has ended within d.
func (s scenario) finishWithin(d time.Duration) {
	s.t.Helper()
	require.NoError(s.t, s.WaitIdle(within(s.t, d)), "jobs are left after %v", d)
}

func (s scenario) startsOf(job string) []time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.attempts[job])
}

// resultOf returns what OnDone was told of the job, or errScenarioPending.
func (s scenario) resultOf(job string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err, ended := s.results[job]; ended {
		return err
	}
	return errScenarioPending
}

// succeeded counts the jobs with the prefix that have ended with nil.
func (s scenario) succeeded(prefix string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for job, err := range s.results {
		if err == nil && strings.HasPrefix(job, prefix) {
			n++
		}
	}
	return n
}

func (s scenario) key(name string) pool.KeyStats {
	for key, stats := range s.KeyStats() {
		if key == name {
			return stats
		}
	}
	return pool.KeyStats{}
}

// A batchScenario is a scenario for a batched pool. Its log has one entry for each call.
type batchScenario struct {
	scenario
	calls *[][]string
}

func newBatchScenario(t *testing.T, b pool.BatchConfig[string], cfg pool.Config[string], handle func(context.Context, []string) error) batchScenario {
	t.Helper()
	r := &rig{Log: ratetest.NewLog(), t: t, attempts: map[string][]time.Duration{}, results: map[string]error{}}
	s := batchScenario{scenario{r}, new([][]string)}
	cfg.OnDone = func(job string, err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		assert.NotContains(t, r.results, job, "ended twice")
		r.results[job] = err
	}
	var err error
	r.Pool, err = pool.NewBatched(func(ctx context.Context, jobs []string) error {
		r.Add()
		r.mu.Lock()
		*s.calls = append(*s.calls, slices.Clone(jobs))
		for _, job := range jobs {
			r.attempts[job] = append(r.attempts[job], r.Now())
		}
		r.mu.Unlock()
		if handle == nil {
			return nil
		}
		return handle(ctx, jobs)
	}, b, cfg)
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := r.Stop(within(t, time.Hour))
		assert.NoError(t, err)
	})
	return s
}

// sizes returns how many jobs each call had.
func (s batchScenario) sizes() (sizes []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, call := range *s.calls {
		sizes = append(sizes, len(call))
	}
	return sizes
}
