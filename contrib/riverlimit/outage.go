package riverlimit

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// A job whose limiter fails stays away for about as long as the outage has lasted,
// within these bounds. A failure says nothing about the rate, so no turn is booked.
const firstBackoff, lastBackoff = time.Second, 30 * time.Second

// An outage is a limiter's failures since it last granted a permit.
type outage struct {
	mu     sync.Mutex
	since  time.Time // zero if there are none
	logged time.Time
}

// backoff records a failure, logs it once a minute at most, and returns how long to snooze.
func (o *outage) backoff(ctx context.Context, key string, err error) time.Duration {
	o.mu.Lock()
	now := time.Now()
	if o.since.IsZero() {
		o.since = now
	}
	d := min(max(now.Sub(o.since), firstBackoff), lastBackoff)
	report := now.Sub(o.logged) >= time.Minute
	if report {
		o.logged = now
	}
	o.mu.Unlock()

	if report {
		slog.WarnContext(ctx, "drip: snoozing jobs because their limiter failed", "key", key, "err", err)
	}
	return jitter(d)
}

func (o *outage) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.since = time.Time{}
}
