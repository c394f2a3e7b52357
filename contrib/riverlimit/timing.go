package riverlimit

import (
	"cmp"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// A timing is how long jobs may wait in place under one River client.
type timing struct {
	poll        time.Duration // the most from one of River's polls for jobs to the next
	maxWait     time.Duration
	untilRescue time.Duration // a job that waits this long may be taken for stuck
}

// timingFor fills in the default if maxWait is zero.
func timingFor(cfg *river.Config, maxWait time.Duration) *timing {
	cfg = cfg.WithDefaults()
	poll := cfg.FetchPollInterval
	for _, queue := range cfg.Queues {
		poll = max(poll, queue.FetchPollInterval)
	}
	poll += poll / 10 // River's jitter
	return &timing{
		poll:        poll,
		maxWait:     cmp.Or(maxWait, min(poll+river.FetchCooldownDefault, 2*time.Second)),
		untilRescue: cfg.RescueStuckJobsAfter - max(cfg.JobTimeout, 0),
	}
}

// patience returns how long job may wait in place.
//
// River does not tell middleware how many workers are free. But a job that was fetched
// later than polling explains shows that its queue is backed up, and whatever is behind it
// needs the worker, so that lateness is taken off MaxWait. The least that is left spans
// the gap between two fetches, so that a backlog still keeps the limiter busy.
func (t *timing) patience(job *rivertype.JobRow) time.Duration {
	var late time.Duration
	if job.AttemptedAt != nil {
		late = max(job.AttemptedAt.Sub(job.ScheduledAt), t.poll) - t.poll
	}
	least := max(t.maxWait/10, 2*river.FetchCooldownDefault)
	return min(max(t.maxWait-late, least), t.maxWait)
}

// longWait returns how long a job that cheaper ones keep passing may wait in place.
func (t *timing) longWait() time.Duration { return max(min(maxLongWait, t.untilRescue/2), t.maxWait) }
