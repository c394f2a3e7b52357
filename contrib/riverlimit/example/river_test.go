package main

// These test the middleware inside a real River client, on SQLite and synctest's
// clock. They are in this module so that riverlimit's own needs no database driver.

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/riverlimit"
	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// A report is a kind of job that has no limit.
type report struct{ Fails string }

func (report) Kind() string { return "report" }

// A dnsError is another library's error, with a method that a pool does not obey.
type dnsError struct{ error }

func (dnsError) Permanent() bool { return true }

var failures = map[string]error{
	"foreign":   dnsError{errors.New("no such host")},
	"plain":     errors.New("try again"),
	"permanent": pool.Permanent(errors.New("no such address")),
	"wrapped":   fmt.Errorf("sending: %w", pool.Permanent(errors.New("no such address"))),
}

// goClock keeps River from reading SQLite's clock, which is the real one.
type goClock struct{}

func (goClock) Now() time.Time       { return time.Now() }
func (goClock) NowOrNil() *time.Time { return new(time.Now()) }

// A queue is a River client with ten workers, and the times at which its jobs ran.
type queue struct {
	t               *testing.T
	cfg             *river.Config
	path            string
	db              *sql.DB
	client          *river.Client[*sql.Tx]
	emails, reports *ratetest.Log
	opts            river.InsertOpts // of the jobs inserted from now on
}

func newQueue(t *testing.T) *queue {
	q := &queue{t: t, path: ":memory:", emails: ratetest.NewLog(), reports: ratetest.NewLog(), cfg: &river.Config{
		Queues:   map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 10}},
		Workers:  river.NewWorkers(),
		Logger:   slog.New(slog.DiscardHandler),
		PollOnly: true,
		TestOnly: true,
		Test:     river.TestConfig{Time: goClock{}},
	}}
	q.opts.MaxAttempts = 2
	river.AddWorker(q.cfg.Workers, river.WorkFunc(func(context.Context, *river.Job[email]) error {
		q.emails.Add()
		return nil
	}))
	river.AddWorker(q.cfg.Workers, river.WorkFunc(func(_ context.Context, job *river.Job[report]) error {
		q.reports.Add()
		return failures[job.Args.Fails]
	}))
	return q
}

func limitEmails(t *testing.T, limiter ticker.Limiter, maxWait time.Duration) *riverlimit.Middleware {
	limits, err := riverlimit.NewMiddleware(riverlimit.Config{
		Key: func(job *rivertype.JobRow) string { return job.Kind },
		Limiter: func(kind string) (ticker.Limiter, error) {
			return map[string]ticker.Limiter{"email": limiter}[kind], nil
		},
		MaxWait: maxWait,
	})
	require.NoError(t, err)
	return limits
}

func meter(t *testing.T, r ticker.Rate) ticker.Limiter {
	m, err := ticker.NewMeter(r, 1)
	require.NoError(t, err)
	return m
}

// start runs the client, with jobs waiting for it, until the test ends.
func (q *queue) start(jobs ...river.JobArgs) {
	db, err := openSQLite(q.path)
	require.NoError(q.t, err)
	q.t.Cleanup(func() { assert.NoError(q.t, db.Close()) })
	q.db = db
	q.client, err = newClient(q.t.Context(), riversqlite.New(db), q.cfg)
	require.NoError(q.t, err)
	if len(jobs) > 0 {
		q.insert(jobs...)
	}
	require.NoError(q.t, q.client.Start(context.Background()))
	q.t.Cleanup(func() { assert.NoError(q.t, q.client.StopAndCancel(context.Background())) })
}

func (q *queue) insert(jobs ...river.JobArgs) {
	var params []river.InsertManyParams
	for _, job := range jobs {
		params = append(params, river.InsertManyParams{Args: job, InsertOpts: new(q.opts)})
	}
	_, err := q.client.InsertMany(q.t.Context(), params)
	require.NoError(q.t, err)
}

// outcomes returns each job's state and the attempts that it has used, in order of insertion.
func (q *queue) outcomes() (outcomes []string) {
	list, err := q.client.JobList(q.t.Context(), river.NewJobListParams().First(1000))
	require.NoError(q.t, err)
	for _, job := range list.Jobs {
		outcomes = append(outcomes, fmt.Sprint(job.State, " ", job.Attempt))
	}
	return outcomes
}

func (q *queue) count(state string) (n int) {
	require.NoError(q.t, q.db.QueryRowContext(q.t.Context(), "SELECT count(*) FROM river_job WHERE state = ?", state).Scan(&n))
	return n
}

func emails(n int) []river.JobArgs { return slices.Repeat([]river.JobArgs{email{}}, n) }

func TestABacklogOfALimitedKindDoesNotHoldUpAnUnlimitedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const backlog, perSecond = 110, 5
		q := newQueue(t)
		require.NoError(t, limitEmails(t, meter(t, ticker.Per(perSecond, time.Second)), 0).AddTo(q.cfg))
		q.start(append(emails(backlog), report{})...)
		time.Sleep(10 * time.Second)
		q.insert(report{})
		time.Sleep(15 * time.Second) // the emails need 22 s in all

		require.Equal(t, []string{"completed 1"}, slices.Compact(q.outcomes()))
		// River picks its own moments to poll, so these are bounds.
		assert.Less(t, q.reports.Times()[0], 3*time.Second, "behind the whole backlog")
		assert.Less(t, q.reports.Times()[1], 12*time.Second, "added while it drains")
		assert.NoError(t, ratetest.Check(q.emails.Times(), perSecond, 1))
	})
}

func TestAWaitThatWouldRunAJobTwiceIsRefused(t *testing.T) {
	// The second email's permit comes after River's look for stuck jobs at 30 s.
	runs := func(maxWait time.Duration) (n int, refusal error) {
		synctest.Test(t, func(t *testing.T) {
			q := newQueue(t)
			q.cfg.JobTimeout, q.cfg.RescueStuckJobsAfter = time.Second, 20*time.Second
			limits := limitEmails(t, meter(t, ticker.Per(1, 35*time.Second)), maxWait)
			if refusal = limits.AddTo(q.cfg); refusal != nil {
				q.cfg.Plugins = append(q.cfg.Plugins, limits)
			}
			q.start(emails(2)...)
			time.Sleep(75 * time.Second)
			n = len(q.emails.Times())
		})
		return n, refusal
	}
	n, refusal := runs(time.Minute)
	assert.Equal(t, 3, n, "two emails, with the refusal ignored")
	assert.ErrorIs(t, refusal, ticker.ErrInvalid)

	n, refusal = runs(18 * time.Second)
	assert.Equal(t, 2, n)
	assert.NoError(t, refusal)
}

func TestAPermanentErrorCancelsTheJobAndAnyOtherIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t)
		require.NoError(t, limitEmails(t, nil, 0).AddTo(q.cfg))
		q.start(report{"permanent"}, report{"wrapped"}, report{"plain"}, report{"foreign"})
		time.Sleep(5 * time.Second)
		assert.Equal(t, []string{"cancelled 1", "cancelled 1", "discarded 2", "discarded 2"}, q.outcomes())
		assert.Len(t, q.reports.Times(), 6)
	})
}

// downUntil is a limiter that is unavailable until then, and grants everything after.
type downUntil time.Time

func (d downUntil) WaitN(context.Context, int) error {
	if time.Now().Before(time.Time(d)) {
		return ticker.ErrUnavailable
	}
	return nil
}

func TestAnUnavailableLimiterCostsNoAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const outage = 10 * time.Second
		q := newQueue(t)
		require.NoError(t, limitEmails(t, downUntil(time.Now().Add(outage)), 0).AddTo(q.cfg))
		q.start(emails(5)...)
		time.Sleep(3 * outage)
		require.Equal(t, slices.Repeat([]string{"completed 1"}, 5), q.outcomes())
		assert.GreaterOrEqual(t, q.emails.Times()[0], outage)
	})
}
