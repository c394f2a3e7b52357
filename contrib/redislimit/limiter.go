// Package redislimit shares one rate limit among processes, through Redis.
//
// A [Limiter] is a token bucket whose level is one Redis key. A caller reserves
// its place in line with one script call, on Redis's own clock, and sleeps until
// then, so nobody polls and all are served in order. It is a ticker.Limiter: use
// it in a pool's Quotas, as a transport's Quota, or with riverlimit.
//
// A caller that wakes late, by more than 4 ms and more than its own permits take
// to earn, goes to the back of the line. So a process that stalls does not
// release its waiters all at once.
package redislimit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drip/drip/ticker"
)

const (
	// horizon bounds a refill, a hold and a wait, so that every time fits in a Lua number.
	horizon = 10 * 365 * 24 * time.Hour

	lateness      = 4 * time.Millisecond  // with which a place may still be used
	staleNews     = time.Second           // a waiter asks about holds if nobody has heard from Redis for this long
	cancelTimeout = 50 * time.Millisecond // for giving a place back, after the caller's context has ended
)

// ErrUnavailable matches the error from a call that Redis failed, or did not
// answer within a second.
var ErrUnavailable = errors.New("drip: Redis is unavailable")

// A Limiter is one process's handle on a shared limit. It is safe for concurrent
// use, and needs no closing.
type Limiter struct {
	link     link
	rate     ticker.Rate
	burst    int
	fallback atomic.Pointer[ticker.Limiter]
}

// New returns the limiter that is kept under key, exactly as given. It does not
// contact Redis. The burst must refill within ten years.
//
// The rate is not stored: each process pays for its permits at its own. If two
// disagree, as during a rollout, the total stays within the higher limit.
func New(client redis.UniversalClient, key string, r ticker.Rate, burst int) (*Limiter, error) {
	switch {
	case client == nil:
		return nil, invalid("client", "nil", "a go-redis client")
	case key == "":
		return nil, invalid("key", `""`, "a name")
	case r.PerSecond() == 0:
		return nil, invalid("rate", r.String(), "a positive count per positive span, or ticker.Unlimited()")
	case burst < 1 || float64(burst)/r.PerSecond() > horizon.Seconds():
		return nil, invalid("burst", fmt.Sprint(burst), fmt.Sprintf("1 or more, and at most what %v earns in ten years", r))
	}
	return &Limiter{link: link{client: client, key: key}, rate: r, burst: burst}, nil
}

func invalid(field, got, want string) error {
	return fmt.Errorf("%w %s: got %s, want %s", ticker.ErrInvalid, field, got, want)
}

// SetFallback makes waits use local while Redis is unavailable, and not fail. Give
// it this process's share of the rate. TryN uses it too, if it is a ticker.Meter
// or a ticker.Window. A nil local undoes this.
func (l *Limiter) SetFallback(local ticker.Limiter) { l.fallback.Store(&local) }

// fallbackFor returns the limiter to use after err, or nil.
func (l *Limiter) fallbackFor(err error) ticker.Limiter {
	if local := l.fallback.Load(); local != nil && errors.Is(err, ErrUnavailable) {
		return *local
	}
	return nil
}

// Wait is WaitN(ctx, 1).
func (l *Limiter) Wait(ctx context.Context) error { return l.WaitN(ctx, 1) }

// WaitN takes n permits, first come, first served. More than the burst is
// ticker.ErrTooLarge. If they cannot be due by ctx's deadline it reserves nothing,
// and fails at once with an error that matches context.DeadlineExceeded. If ctx
// is cancelled, the place is given back unless someone has joined behind it.
func (l *Limiter) WaitN(ctx context.Context, n int) error {
	if err := l.check(ctx, n); err != nil || n == 0 {
		return err
	}
	// The allowance doubles, so that a process that is always late still gets through.
	for allowance := max(lateness, l.earning(n)); ; {
		req := l.request(opTake, n, horizon)
		if deadline, ok := ctx.Deadline(); ok {
			req.span = min(time.Until(deadline), horizon)
		}
		late, void, err := l.takePlace(ctx, req)
		if errors.Is(err, context.Canceled) {
			l.giveBack(ctx, req)
		}
		if local := l.fallbackFor(err); local != nil {
			return local.WaitN(ctx, n)
		}
		if err != nil || !void && late <= allowance {
			return err
		}
		if !void {
			allowance *= 2
		}
	}
}

// takePlace reserves a place and sleeps until then. The place is void if a hold
// now covers it, or if Redis has lost the line that it was in.
func (l *Limiter) takePlace(ctx context.Context, req request) (late time.Duration, void bool, err error) {
	place, err := l.link.call(ctx, req)
	if err != nil {
		return 0, false, err
	}
	if place.wait() > req.span {
		return 0, false, fmt.Errorf("drip: the next permit is %v away: %w", place.wait(), context.DeadlineExceeded)
	}
	due := l.link.news.localTime(place.due)
	select {
	case <-time.After(time.Until(due)):
	case <-ctx.Done():
		return 0, false, ctx.Err()
	}
	late = time.Since(due)
	if l.link.news.age() > staleNews {
		_, _ = l.link.call(ctx, request{op: opLook}) // if this fails, the place stands
	}
	return late, l.link.news.voids(place), nil
}

// giveBack undoes req if it is still last in line. If that fails, one place goes unused.
func (l *Limiter) giveBack(ended context.Context, req request) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ended), cancelTimeout)
	defer cancel()
	req.op = opCancel
	_, _ = l.link.call(ctx, req)
}

// TryN takes n permits, or takes nothing and says how long until it could.
func (l *Limiter) TryN(ctx context.Context, n int) (wait time.Duration, ok bool, err error) {
	if err := l.check(ctx, n); err != nil || n == 0 {
		return 0, err == nil, err
	}
	place, err := l.link.call(ctx, l.request(opTake, n, 0))
	if local, can := l.fallbackFor(err).(interface {
		TryN(n int) (time.Duration, bool)
	}); can {
		wait, ok = local.TryN(n)
		return wait, ok, nil
	}
	return place.wait(), err == nil && place.wait() == 0, err
}

// Hold stops every process from taking permits for d, as after a 429. They then
// resume at the rate, with no burst. A hold never shortens another, and lasts ten
// years at most.
//
// A place already reserved inside the hold is given up, and its caller joins the
// line again, once its process has heard of the hold. That is with the process's
// next call to Redis, and within a second at most.
func (l *Limiter) Hold(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	_, err := l.link.call(ctx, l.request(opHold, 1, min(d, horizon)))
	return err
}

func (l *Limiter) check(ctx context.Context, n int) error {
	switch {
	case n < 0:
		return invalid("number of permits", fmt.Sprint(n), "zero or more")
	case n > l.burst:
		return fmt.Errorf("%w: asked for %d, at most %d", ticker.ErrTooLarge, n, l.burst)
	}
	return ctx.Err()
}

func (l *Limiter) request(op op, n int, span time.Duration) request {
	return request{op: op, caller: rand.Text(), cost: l.earning(n), slack: l.earning(l.burst - n), span: span}
}

// earning returns the time in which n permits are earned, rounded up to Redis's microsecond.
func (l *Limiter) earning(n int) time.Duration {
	return time.Duration(math.Ceil(float64(n)*1e6/l.rate.PerSecond())) * time.Microsecond
}
