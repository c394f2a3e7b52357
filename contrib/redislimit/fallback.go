package redislimit

import (
	"context"
	"errors"
	"time"

	"github.com/drip/drip/ticker"
)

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

// A trier is a fallback that TryN can use.
type trier interface {
	TryN(n int) (wait time.Duration, ok bool)
}

// A localKey is one key of a ticker.Keyed, as a trier.
type localKey struct {
	ticker.Charger
	keyed *ticker.Keyed
	key   string
}

func (k localKey) TryN(n int) (time.Duration, bool) { return k.keyed.TryN(k.key, n) }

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
