// Package riverlimit keeps River jobs to a rate limit.
//
// Its [Middleware] takes a permit from a ticker.Limiter before each job is worked,
// with one limiter for each queue, kind, tenant or whatever else you choose. A job
// whose permit is near waits for it in place. The others are snoozed, which frees
// the worker and uses no attempt, and are spread out so that they come back about
// as fast as they can run. They take their permit then. With a limiter from
// redislimit, the limit holds across all of your River clients.
//
// A worker may return pool.Throttled. As in a pool, the attempt fails and the
// job's key is held for that long, in every process if its limiter is shared.
// It may return pool.Permanent, which cancels the job.
package riverlimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// Config describes a [Middleware]. Only Limiter is required. Its functions may be
// called from several goroutines at once.
type Config struct {
	// Key says which limit a job counts against, such as its Queue, its Kind, or a
	// tenant from its EncodedArgs. By default all jobs have the key "".
	Key func(job *rivertype.JobRow) string

	// Limiter returns a key's limiter, or nil if the key has no limit. It is asked
	// when the key is first seen, and its answer is kept. An error fails the attempt,
	// except that ticker.ErrUnavailable snoozes the job and pool.Permanent cancels it.
	Limiter func(key string) (ticker.Limiter, error)

	// Cost returns the permits that a job takes. The default is 1.
	Cost func(job *rivertype.JobRow) int

	// MaxWait is the longest that a job waits in place, holding its worker. Time that
	// it spent in River's queue counts toward it, so a backlog gives way to the jobs
	// behind it. The default is 2 seconds.
	//
	// Keep it above River's FetchPollInterval, since snoozed jobs return in clumps
	// that far apart. Keep it below RescueStuckJobsAfter less JobTimeout, or River may
	// start a waiting job a second time; [Middleware.AddTo] checks that.
	MaxWait time.Duration

	// KeepIdle is how long a key's limiter is kept after its last job. Keep it above
	// the time that the limiter takes to refill. The default is 24 hours.
	KeepIdle time.Duration
}

// Middleware is worker middleware. [Middleware.AddTo] puts it in a river.Config's
// Plugins, and it also works in a Middleware list.
type Middleware struct {
	river.MiddlewareDefaults
	cfg     Config
	lanes   lanes
	lookups outage // of cfg.Limiter, which leaves a key with no lane to keep one in
}

var _ rivertype.WorkerMiddleware = (*Middleware)(nil)

// NewMiddleware returns middleware that needs no stopping. An error matches
// ticker.ErrInvalid and names the field at fault.
func NewMiddleware(cfg Config) (*Middleware, error) {
	switch {
	case cfg.Limiter == nil:
		return nil, fmt.Errorf("%w Limiter: got nil, want a function", ticker.ErrInvalid)
	case cfg.MaxWait < 0:
		return nil, fmt.Errorf("%w MaxWait: got %v, want zero or more", ticker.ErrInvalid, cfg.MaxWait)
	case cfg.KeepIdle < 0:
		return nil, fmt.Errorf("%w KeepIdle: got %v, want zero or more", ticker.ErrInvalid, cfg.KeepIdle)
	}
	cfg.MaxWait = cmp.Or(cfg.MaxWait, 2*time.Second)
	cfg.KeepIdle = cmp.Or(cfg.KeepIdle, 24*time.Hour)
	return &Middleware{cfg: cfg, lanes: lanes{limiter: cfg.Limiter, keepIdle: cfg.KeepIdle, byKey: map[string]*lane{}}}, nil
}

// AddTo adds m to the Plugins of cfg, whose other fields are already set. River
// counts a wait in place as running time, so AddTo refuses, with ticker.ErrInvalid,
// a cfg under which a job that has waited could be taken for stuck and run twice.
func (m *Middleware) AddTo(cfg *river.Config) error {
	if cfg == nil {
		return fmt.Errorf("%w river.Config: got nil, want a pointer to one", ticker.ErrInvalid)
	}
	effective := cfg.WithDefaults()
	rescue, timeout := effective.RescueStuckJobsAfter, max(effective.JobTimeout, 0)
	if m.cfg.MaxWait >= rescue-timeout {
		return fmt.Errorf("%w MaxWait: got %v, want less than River's RescueStuckJobsAfter (%v) minus its JobTimeout (%v)",
			ticker.ErrInvalid, m.cfg.MaxWait, rescue, timeout)
	}
	cfg.Plugins = append(cfg.Plugins, m)
	return nil
}

// Work runs doInner once the job has its permits, or else snoozes the job. That
// includes a limiter that fails, as with ticker.ErrUnavailable. A cost that the limiter
// can never grant fails the attempt, with ticker.ErrTooLarge or ticker.ErrInvalid.
// An error from pool.Permanent cancels the job.
func (m *Middleware) Work(ctx context.Context, job *rivertype.JobRow, doInner func(context.Context) error) error {
	err := m.work(ctx, job, doInner)
	if marked, ok := errors.AsType[permanent](err); ok && marked.Permanent() {
		return river.JobCancel(err)
	}
	return err
}

// permanent matches what pool.Permanent returns.
type permanent interface {
	error
	Permanent() bool
}

func (m *Middleware) work(ctx context.Context, job *rivertype.JobRow, doInner func(context.Context) error) error {
	key, cost := "", 1
	if m.cfg.Key != nil {
		key = m.cfg.Key(job)
	}
	if m.cfg.Cost != nil {
		cost = m.cfg.Cost(job)
	}
	l, err := m.lanes.get(key)
	if errors.Is(err, ticker.ErrUnavailable) {
		return river.JobSnooze(m.lookups.backoff(ctx, key, err))
	} else if err != nil {
		return fmt.Errorf("limiter for %q: %w", key, err)
	}
	m.lookups.end()
	patience := m.patience(job)
	switch err := l.wait(ctx, cost, patience); {
	case err == nil:
		l.outage.end()
	case errors.Is(err, ticker.ErrTooLarge), errors.Is(err, ticker.ErrInvalid):
		return fmt.Errorf("limiter for %q: %w", key, err)
	case ctx.Err() != nil: // the client is stopping, and the job is free for another
		return river.JobSnooze(0)
	case errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, ticker.ErrUnavailable):
		return river.JobSnooze(l.snooze(job, patience))
	default:
		return river.JobSnooze(max(l.heldFor(), 0) + l.outage.backoff(ctx, key, err))
	}

	err = doInner(ctx)
	if throttled, ok := errors.AsType[*pool.ThrottledError](err); ok {
		if unshared := l.hold(context.WithoutCancel(ctx), throttled.Wait); unshared != nil {
			return errors.Join(err, fmt.Errorf("sharing the hold: %w", unshared))
		}
	}
	return err
}

// patience returns how long job may wait in place.
//
// River does not tell middleware how many workers are free. But a job that was
// fetched late shows that its queue is backed up, and whatever is behind it needs
// the worker, so lateness is taken off MaxWait. The least that is left spans the gap
// between two fetches, so that a backlog still keeps the limiter busy.
func (m *Middleware) patience(job *rivertype.JobRow) time.Duration {
	var late time.Duration
	if job.AttemptedAt != nil {
		late = max(job.AttemptedAt.Sub(job.ScheduledAt), 0)
	}
	least := max(m.cfg.MaxWait/10, 2*river.FetchCooldownDefault)
	return min(max(m.cfg.MaxWait-late, least), m.cfg.MaxWait)
}
