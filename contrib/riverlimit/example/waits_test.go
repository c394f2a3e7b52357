package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/riverlimit"
	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/ticker"
)

// small reports whether to test at a small size. The race detector makes SQLite 20 times slower.
func small() bool {
	build, ok := debug.ReadBuildInfo()
	return testing.Short() || ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func backlogSize() int {
	if small() {
		return 100
	}
	return 1000
}

func TestCostlyJobsRunAmongAStreamOfCheapOnes(t *testing.T) {
	for tokens, within := range map[int]time.Duration{5000: 3 * time.Minute, 90_000: 15 * time.Minute} {
		if small() && tokens > 5000 {
			continue
		}
		synctest.Test(t, func(t *testing.T) {
			quota, err := ticker.NewMeter(ticker.Per(90_000, time.Minute), 90_000)
			require.NoError(t, err)
			require.NoError(t, quota.WaitN(t.Context(), 90_000))
			// Two clients share the limit, and only one ever sees the costly jobs.
			costly, cheap := newQueue(t), newQueue(t)
			for _, q := range []*queue{costly, cheap} {
				limits, err := riverlimit.NewMiddleware(riverlimit.Config{
					Limiter: func(string) (ticker.Limiter, error) { return quota, nil },
					Cost: func(job *rivertype.JobRow) int {
						var args call
						assert.NoError(t, json.Unmarshal(job.EncodedArgs, &args))
						return args.Tokens
					},
				})
				require.NoError(t, err)
				require.NoError(t, limits.AddTo(q.cfg))
				q.workCalls(func(*river.Job[call]) error { return nil })
			}
			cheap.start(call{1000}, call{1000}, call{1000})
			costly.start(call{tokens}, call{tokens})
			for len(costly.reports.Times()) < 2 {
				require.Less(t, costly.reports.Now(), within, "ran at %v", costly.reports.Times())
				cheap.insert(call{1000}, call{1000})
				time.Sleep(time.Second)
			}
			t.Log(tokens, "tokens ran after", costly.reports.Times())
			before := len(cheap.reports.Times())
			time.Sleep(20 * time.Second)
			assert.Greater(t, len(cheap.reports.Times()), before, "the cheap ones carry on")
		})
	}
}

// A remote limiter has redislimit's methods.
type remote struct{ *ticker.Meter }

func (r remote) TryN(_ context.Context, n int) (time.Duration, bool, error) {
	wait, ok := r.Meter.TryN(n)
	return wait, ok, nil
}

func TestABacklogDrainsPromptlyAfterAnotherProcessesHold(t *testing.T) {
	const hold, perSecond = 10 * time.Minute, 100
	jobs := backlogSize()
	for name, step := range map[string]time.Duration{"one hold": hold, "a hold that is renewed": time.Minute} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				shared, err := ticker.NewMeter(ticker.Per(perSecond, time.Second), 1)
				require.NoError(t, err)
				shared.Adjust(perSecond) // a debt, which the middleware cannot tell from a hold
				q := newQueue(t)
				q.cfg.Queues[river.QueueDefault] = river.QueueConfig{MaxWorkers: 100}
				require.NoError(t, limitEmails(t, remote{shared}, 0).AddTo(q.cfg))
				for i := range hold / step {
					shared.Adjust(perSecond * int(step/time.Second))
					if i == 0 {
						q.start(emails(jobs)...)
					}
					time.Sleep(step)
				}
				time.Sleep(time.Minute)
				times := q.emails.Times()
				require.Equal(t, jobs, len(times))
				t.Log("done", times[jobs-1]-hold, "after the hold")
				assert.GreaterOrEqual(t, times[0], hold)
				assert.NoError(t, ratetest.Check(times, perSecond, 1))
			})
		})
	}
}

func TestACrashCostsAnAttemptOfNoMoreWaitingJobsThanTheRateNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const jobs, perSecond = 200, 14
		limited := func() (*queue, *crowd) {
			q, limiter := newQueue(t), &crowd{Limiter: meter(t, ticker.Per(perSecond, time.Second))}
			q.opts.MaxAttempts = 1
			q.cfg.Queues[river.QueueDefault] = river.QueueConfig{MaxWorkers: 100}
			q.cfg.JobTimeout, q.cfg.RescueStuckJobsAfter = time.Second, 10*time.Second
			require.NoError(t, limitEmails(t, limiter, 0).AddTo(q.cfg))
			return q, limiter
		}
		q, limiter := limited()
		q.start(emails(jobs)...)
		crashed := filepath.Join(t.TempDir(), "jobs.db")
		var most int32
		var running int
		for tick := range 200 {
			synctest.Wait()
			most = max(most, limiter.waiting.Load())
			if tick == 6 { // River has stored the first snoozes. A copy is what a crash now would leave.
				running = q.count("running")
				_, err := q.db.ExecContext(t.Context(), "VACUUM INTO ?", crashed)
				require.NoError(t, err)
			}
			time.Sleep(100 * time.Millisecond)
		}
		require.Equal(t, jobs, q.count("completed"))
		assert.Less(t, q.emails.Times()[jobs-1].Seconds(), 1.1*jobs/perSecond, "the rate is used")
		assert.LessOrEqual(t, most, int32(17), "one poll's worth wait in place")

		next, _ := limited()
		next.path = crashed
		next.start()
		time.Sleep(time.Minute)
		t.Log(most, "waited at once, and the crash discarded", next.count("discarded"))
		assert.Positive(t, running)
		assert.Equal(t, running, next.count("discarded"))
		assert.Equal(t, jobs-running, next.count("completed"))
	})
}

func TestACleanStopCostsWaitingJobsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		stop func(*river.Client[*sql.Tx], context.Context) error
		soft time.Duration
		want []string
	}{
		"Stop":            {(*river.Client[*sql.Tx]).Stop, 0, []string{"completed 1", "completed 1"}},
		"SoftStopTimeout": {(*river.Client[*sql.Tx]).Stop, time.Second, []string{"available 0", "completed 1"}},
		"StopAndCancel":   {(*river.Client[*sql.Tx]).StopAndCancel, 0, []string{"available 0", "completed 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := newQueue(t)
				q.opts.MaxAttempts, q.cfg.SoftStopTimeout = 1, c.soft
				require.NoError(t, limitEmails(t, meter(t, ticker.Per(1, 10*time.Second)), time.Minute).AddTo(q.cfg))
				q.start(emails(2)...)
				time.Sleep(3 * time.Second)
				require.Equal(t, 1, q.count("running"))
				require.NoError(t, c.stop(q.client, t.Context()))
				assert.ElementsMatch(t, c.want, q.outcomes())
			})
		})
	}
}

// A crowd counts those who wait for its Limiter.
type crowd struct {
	ticker.Limiter
	waiting atomic.Int32
}

func (c *crowd) WaitN(ctx context.Context, n int) error {
	c.waiting.Add(1)
	defer c.waiting.Add(-1)
	return c.Limiter.WaitN(ctx, n)
}
