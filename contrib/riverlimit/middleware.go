// Package riverlimit keeps River jobs to a rate limit.
//
// Its [Middleware] takes a permit from a ticker.Limiter before each job is worked,
// with one limiter for each queue, kind, tenant or whatever else you choose. A job
// whose permit is near waits for it in place. The others are snoozed, which frees
// the worker and uses no attempt, and are spread out so that they come back about
// as fast as they can run. They take their permit then. With a limiter from
// redislimit, the limit holds across all of your River clients.
//
// A worker's error may have a pool's marks, and they mean the same here:
//
//   - pool.Permanent cancels the job.
//   - pool.Requeue snoozes it.
//   - pool.Throttled snoozes it, and holds its key for that long, in every process if the
//     limiter is shared. With no wait named, the job backs off, and refusals of one job
//     after another hold the key. A refusal fails the attempt only if the job has had 20
//     and an hour has passed since the first, or if its MaxAttempts is 1.
//
// The counts that this needs are kept under "drip" in the job's metadata.
package riverlimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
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

	// MaxWait is how long a job may wait in place, holding its worker. Time that it spent
	// in a backlog counts toward it, so the backlog gives way to the jobs behind it.
	//
	// Snoozed jobs return in clumps, one FetchPollInterval apart, so a shorter wait than
	// that leaves some of the rate unused. A longer one only puts more jobs at risk: to
	// River they are running, and a crash costs each an attempt. The default is just
	// enough: 1.2 seconds with River's defaults, and never more than 2.
	//
	// A job that cheaper ones keep passing may wait longer, up to 10 minutes, and only
	// one in each queue at a time. If a job's permits take longer to earn, raise MaxWait.
	//
	// Keep it below RescueStuckJobsAfter less JobTimeout, or River may start a waiting
	// job a second time; [Middleware.AddTo] checks that.
	MaxWait time.Duration

	// KeepIdle is how long a key's limiter is kept after its last job. Keep it above
	// the time that the limiter takes to refill. The default is 24 hours.
	KeepIdle time.Duration
}

// Middleware is worker middleware. [Middleware.AddTo] puts it in a river.Config's
// Plugins. It also works in a Middleware list, where it assumes River's default timing.
type Middleware struct {
	river.MiddlewareDefaults
	cfg       Config
	timing    atomic.Pointer[timing]
	flows     flows
	longWaits longWaits
	lookups   outage // of cfg.Limiter, which leaves a key with no flow to keep one in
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
	cfg.KeepIdle = cmp.Or(cfg.KeepIdle, 24*time.Hour)
	m := &Middleware{
		cfg:       cfg,
		flows:     flows{limiter: cfg.Limiter, keepIdle: cfg.KeepIdle, byKey: map[string]*flow{}},
		longWaits: longWaits{byQueue: map[string]*longWait{}},
	}
	m.timing.Store(timingFor(&river.Config{}, cfg.MaxWait))
	return m, nil
}

// AddTo adds m to the Plugins of cfg, whose other fields are already set, and fits m's
// waits to them. River counts a wait in place as running time, so AddTo refuses, with
// ticker.ErrInvalid, a cfg under which a job that has waited could be taken for stuck and
// run twice. Clients whose timing differs should each have their own Middleware.
func (m *Middleware) AddTo(cfg *river.Config) error {
	if cfg == nil {
		return fmt.Errorf("%w river.Config: got nil, want a pointer to one", ticker.ErrInvalid)
	}
	t := timingFor(cfg, m.cfg.MaxWait)
	if t.maxWait >= t.untilRescue {
		return fmt.Errorf("%w MaxWait: got %v, want less than River's RescueStuckJobsAfter minus its JobTimeout, which is %v",
			ticker.ErrInvalid, t.maxWait, t.untilRescue)
	}
	m.timing.Store(t)
	cfg.Plugins = append(cfg.Plugins, m)
	return nil
}

// Work runs doInner once the job has its permits, or else snoozes the job. That
// includes a limiter that fails, as with ticker.ErrUnavailable. A cost that the limiter
// can never grant fails the attempt, with ticker.ErrTooLarge or ticker.ErrInvalid.
func (m *Middleware) Work(ctx context.Context, job *rivertype.JobRow, doInner func(context.Context) error) error {
	before := historyOf(job)
	h := before
	f, err := m.admit(ctx, job, &h)
	if err == nil {
		err = f.run(ctx, job, &h, doInner)
	}
	if h != before {
		h.save(ctx)
	}
	return err
}

// admit returns job's flow once the job has its permits, or else the error to give River.
func (m *Middleware) admit(ctx context.Context, job *rivertype.JobRow, h *history) (*flow, error) {
	key, cost := "", 1
	if m.cfg.Key != nil {
		key = m.cfg.Key(job)
	}
	if m.cfg.Cost != nil {
		cost = m.cfg.Cost(job)
	}
	f, err := m.flows.get(key)
	if errors.Is(err, ticker.ErrUnavailable) {
		return nil, h.snooze(m.lookups.backoff(ctx, key, err))
	} else if err != nil {
		return nil, limiterFault(key, err)
	}
	m.lookups.end()

	t := m.timing.Load()
	patience := t.patience(job)
	err = f.wait(ctx, cost, patience)
	if busy(err) && f.heldFor() == 0 && h.turnedAway() >= longWaitAfter && f.favorsCheaper(cost) {
		err = m.longWaits.wait(ctx, job.Queue, f, cost, t.longWait())
	}
	var forecast time.Duration
	if busy(err) && f.heldFor() == 0 && ctx.Err() == nil {
		var ok bool
		if forecast, ok = f.try(ctx, cost); ok {
			err = nil
		}
	}

	switch held := f.heldFor(); {
	case err == nil:
		f.granted(cost)
		return f, nil
	case errors.Is(err, ticker.ErrTooLarge), errors.Is(err, ticker.ErrInvalid):
		return nil, limiterFault(key, err)
	case ctx.Err() != nil: // the client is stopping, and the job is free for another
		return nil, h.snooze(0)
	case !busy(err):
		return nil, h.snooze(held + f.outage.backoff(ctx, key, err))
	case held > 0:
		return nil, h.snooze(held + f.book(min(spreadAfter(h.turnedAway()), resumeSpread), patience))
	}
	f.expect(forecast)
	return nil, river.JobSnooze(f.stayAway(h.turnedAway(), patience, forecast))
}

// busy reports whether err says that a limiter works, but has no permits soon enough.
func busy(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, ticker.ErrUnavailable)
}

// limiterFault fails the attempt, or cancels the job if err is marked with pool.Permanent.
func limiterFault(key string, err error) error {
	err = fmt.Errorf("limiter for %q: %w", key, err)
	if pool.MarksOf(err).Permanent {
		return river.JobCancel(err)
	}
	return err
}
