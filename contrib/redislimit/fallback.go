package redislimit

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/drip/drip/ticker"
)

// errRecalled ends a wait for the fallback that must begin again.
var errRecalled = errors.New("recalled")

// fallbackFor returns the limiter to use after err, or nil.
func (l *Limiter) fallbackFor(err error) ticker.Limiter {
	if !errors.Is(err, ErrUnavailable) {
		return nil
	}
	if local := l.fallback.Load(); local != nil {
		return *local
	}
	if local := l.keyed.fallback.Load(); local != nil {
		return localKey{local.For(l.key).(ticker.Charger), local, l.key}
	}
	return nil
}

// fallBack takes n permits from local, because Redis has failed with the given error.
// It returns errRecalled if Redis is back first, or if a hold has begun meanwhile.
func (l *Limiter) fallBack(ctx context.Context, failure error, local ticker.Limiter, n int, pay payment) (settle func(used int), err error) {
	down, recall := context.WithCancel(ctx)
	defer recall()
	o := outageOf(failure)
	if o != nil {
		defer o.afterwards(recall)()
	}
	if err = sleep(down, l.holdLocally(local)); err == nil {
		settle, err = pay(down, local, n)
	}
	switch {
	case err == nil && l.holdLocally(local) > 0:
		settle(0)
		return nil, errRecalled
	case err == nil, errors.Is(err, context.DeadlineExceeded):
		return settle, err
	case o == nil && ctx.Err() == nil:
		return nil, failure
	}
	// What the fallback cannot give, such as more than its burst, Redis still may.
	if <-down.Done(); ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, errRecalled
}

// tryLocally is TryN on the fallback. It reports whether that could say.
func (l *Limiter) tryLocally(local ticker.Limiter, n int) (wait time.Duration, ok, known bool) {
	trier, can := local.(interface {
		TryN(n int) (wait time.Duration, ok bool)
	})
	if !can {
		return 0, false, false
	}
	if held := l.holdLocally(local); held > 0 {
		return held, false, true
	}
	wait, ok = trier.TryN(n)
	return wait, ok, wait != math.MaxInt64 // which means never
}

// holdLocally returns what is left of the hold that this process knows of. A fallback
// that can be held is, so that it too resumes with no burst.
func (l *Limiter) holdLocally(local ticker.Limiter) time.Duration {
	held := time.Until(l.keyed.table.heldUntil(l.redisKey()))
	if holder, ok := local.(interface{ Hold(d time.Duration) }); ok && held > 0 {
		holder.Hold(held)
	}
	return held
}

// sleep fails at once if d would pass ctx's deadline.
func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	if time.Until(deadlineOf(ctx)) < d {
		return tooLate(d)
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A localKey is one key of a ticker.Keyed, with a Meter's methods.
type localKey struct {
	ticker.Charger
	keyed *ticker.Keyed
	key   string
}

func (k localKey) TryN(n int) (time.Duration, bool) { return k.keyed.TryN(k.key, n) }
func (k localKey) Hold(d time.Duration)             { k.keyed.Hold(k.key, d) }

// A payment takes n permits from a fallback.
type payment func(ctx context.Context, local ticker.Limiter, n int) (settle func(used int), err error)

func waitOn(ctx context.Context, local ticker.Limiter, n int) (func(int), error) {
	return func(int) {}, local.WaitN(ctx, n)
}

func chargeOn(ctx context.Context, local ticker.Limiter, n int) (func(int), error) {
	if charger, ok := local.(ticker.Charger); ok {
		return charger.Charge(ctx, n)
	}
	return waitOn(ctx, local, n)
}
