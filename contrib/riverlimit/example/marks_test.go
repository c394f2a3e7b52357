package main

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/riverqueue/river"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

// A call is a kind of job whose worker each test supplies.
type call struct{ Tokens int }

func (call) Kind() string { return "call" }

func (q *queue) workCalls(work func(*river.Job[call]) error) {
	river.AddWorker(q.cfg.Workers, river.WorkFunc(func(_ context.Context, job *river.Job[call]) error {
		q.reports.Add()
		return work(job)
	}))
}

func TestMarksMeanWhatTheyDoInAPoolOnAJobsLastAttempt(t *testing.T) {
	cause := errors.New("slow down")
	const ran, longAgo = "completed ", "1999-12-31T22:00:00Z" // the clock starts in 2000
	for name, c := range map[string]struct {
		result      error // of the first three runs on the last attempt
		maxAttempts int
		metadata    string
		want        string
		runs        int
		least       time.Duration // from the first of those runs to the last
	}{
		"Requeue":                {pool.Requeue(cause, 3*time.Second), 2, "{}", ran + "2", 4, 9 * time.Second},
		"Throttled":              {fmt.Errorf("sending: %w", pool.Throttled(cause, 3*time.Second)), 2, "{}", ran + "2", 4, 9 * time.Second},
		"no wait named":          {pool.Throttled(cause, 0), 2, "{}", ran + "2", 4, 3500 * time.Millisecond},
		"requeued with no wait":  {pool.Requeue(pool.Throttled(cause, 0), 0), 1, "{}", ran + "1", 4, 3500 * time.Millisecond},
		"never to be repeated":   {pool.Throttled(cause, time.Second), 1, "{}", "discarded 1", 1, 0},
		"Permanent wins":         {pool.Requeue(pool.Permanent(cause), 0), 2, "{}", "cancelled 2", 1, 0},
		"many refusals":          {pool.Throttled(cause, time.Second), 2, `{"drip": {"refusals": 50}}`, ran + "2", 4, 3 * time.Second},
		"few refusals for hours": {pool.Throttled(cause, time.Second), 2, `{"drip": {"refusals": 1, "first_refusal": "` + longAgo + `"}}`, ran + "2", 4, 3 * time.Second},
		"the 21st after an hour": {pool.Throttled(cause, time.Second), 2, `{"drip": {"refusals": 18, "first_refusal": "` + longAgo + `"}}`, "discarded 2", 3, 2 * time.Second},
		"Requeue has no bound":   {pool.Requeue(pool.Throttled(cause, time.Second), 0), 2, `{"drip": {"refusals": 50, "first_refusal": "` + longAgo + `"}}`, ran + "2", 4, 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := newQueue(t)
				q.opts = river.InsertOpts{MaxAttempts: c.maxAttempts, Metadata: []byte(c.metadata)}
				q.workCalls(func(job *river.Job[call]) error {
					switch {
					case job.Attempt < job.MaxAttempts:
						return errors.New("try again")
					case len(q.reports.Times()) < job.MaxAttempts+3:
						return c.result
					}
					return nil
				})
				require.NoError(t, limitEmails(t, nil, 0).AddTo(q.cfg))
				q.start(call{})
				time.Sleep(20 * time.Second)
				assert.Equal(t, []string{c.want}, q.outcomes())
				times := q.reports.Times()[c.maxAttempts-1:]
				require.Len(t, times, c.runs)
				assert.GreaterOrEqual(t, times[c.runs-1]-times[0], c.least)
			})
		})
	}
}

func TestAJobThatIsAlwaysRefusedEndsAfterAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t)
		q.cfg.FetchPollInterval = 5 * time.Second
		q.workCalls(func(*river.Job[call]) error { return pool.Throttled(nil, 0) })
		require.NoError(t, limitEmails(t, nil, 0).AddTo(q.cfg))
		q.start(call{})
		time.Sleep(59 * time.Minute)
		assert.Regexp(t, " 0$", q.outcomes()[0], "no attempt is used")
		time.Sleep(4 * time.Minute)
		assert.Equal(t, []string{"discarded 2"}, q.outcomes())
		assert.InDelta(t, 95, len(q.reports.Times()), 35, "it backs off, to a minute")
	})
}
