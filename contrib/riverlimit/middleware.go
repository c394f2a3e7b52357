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
package riverlimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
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
	// when the key is first seen, and its answer is kept. An error fails the attempt.
	Limiter func(key string) (ticker.Limiter, error)

	// Cost returns the permits that a job takes. The default is 1.
	Cost func(job *rivertype.JobRow) int

	// MaxWait is the longest that a job waits in place, holding its worker. Keep it
	// above River's FetchPollInterval, since snoozed jobs return in clumps that far
	// apart. The default is 2 seconds.
	MaxWait time.Duration

	// KeepIdle is how long a key's limiter is kept after its last job. Keep it above
	// the time that the limiter takes to refill. The default is 24 hours.
	KeepIdle time.Duration
}

// Middleware is worker middleware, for river.Config's Plugins or Middleware.
type Middleware struct {
	river.MiddlewareDefaults
	cfg   Config
	lanes lanes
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

// Work runs doInner once the job has its permits, or else snoozes the job. That
// includes a limiter that fails, as when Redis is down. A cost that the limiter
// can never grant fails the attempt, with ticker.ErrTooLarge or ticker.ErrInvalid.
func (m *Middleware) Work(ctx context.Context, job *rivertype.JobRow, doInner func(context.Context) error) error {
	key, cost := "", 1
	if m.cfg.Key != nil {
		key = m.cfg.Key(job)
	}
	if m.cfg.Cost != nil {
		cost = m.cfg.Cost(job)
	}
	l, err := m.lanes.get(key)
	if err != nil {
		return fmt.Errorf("limiter for %q: %w", key, err)
	}
	switch err := l.wait(ctx, cost, m.cfg.MaxWait); {
	case err == nil:
	case errors.Is(err, ticker.ErrTooLarge), errors.Is(err, ticker.ErrInvalid):
		return fmt.Errorf("limiter for %q: %w", key, err)
	case ctx.Err() != nil: // the client is stopping, and the job is free for another
		return river.JobSnooze(0)
	default:
		if !errors.Is(err, context.DeadlineExceeded) && l.dueToComplain() {
			slog.WarnContext(ctx, "drip: snoozing jobs because their limiter failed", "key", key, "err", err)
		}
		return river.JobSnooze(l.snooze(job, m.cfg.MaxWait))
	}

	err = doInner(ctx)
	if throttled, ok := errors.AsType[*pool.ThrottledError](err); ok {
		if unshared := l.hold(context.WithoutCancel(ctx), throttled.Wait); unshared != nil {
			return errors.Join(err, fmt.Errorf("sharing the hold: %w", unshared))
		}
	}
	return err
}
