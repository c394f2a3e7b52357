package riverlimit

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/drip/drip/ticker"
)

const maxHold = 10 * 365 * 24 * time.Hour // so that adding to it cannot overflow

// A flow is what this process knows of one key's jobs.
type flow struct {
	key      string
	limiter  ticker.Limiter // nil if the key has no limit
	used     time.Time      // guarded by flows
	outage   outage
	refusals refusals

	mu         sync.Mutex
	waiting    int // jobs inside the limiter
	lastCost   int // of the latest job to get its permits
	lastGrant  time.Time
	expected   time.Time // when the first job turned away since then was to have its permits
	heldUntil  time.Time
	gap        time.Duration // between jobs, when some were last seen waiting
	lastReturn time.Time     // of the jobs snoozed so far, apart from any hold
}

// wait takes permits, outside any hold, or fails within most.
func (f *flow) wait(ctx context.Context, permits int, most time.Duration) error {
	deadline := time.Now().Add(most)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for {
		if held := f.heldFor(); held > time.Until(deadline) {
			return context.DeadlineExceeded
		} else if held > 0 {
			select {
			case <-time.After(held):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		// Permits that come during a hold are dropped, or its end would release them together.
		if err := f.take(ctx, permits); err != nil || f.heldFor() == 0 {
			return err
		}
	}
}

func (f *flow) take(ctx context.Context, permits int) error {
	if f.limiter == nil {
		return nil
	}
	f.count(1)
	defer f.count(-1)
	return matchable(f.limiter.WaitN(ctx, permits))
}

func (f *flow) count(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.waiting += n
}

// try takes permits if they are free, and otherwise returns how far off they are, or zero
// if the limiter does not tell. This is how another process's hold is heard of.
func (f *flow) try(ctx context.Context, permits int) (wait time.Duration, ok bool) {
	switch l := f.limiter.(type) {
	case interface {
		TryN(n int) (time.Duration, bool)
	}:
		wait, ok = l.TryN(permits)
	case interface {
		TryN(ctx context.Context, n int) (time.Duration, bool, error)
	}:
		var err error
		if wait, ok, err = l.TryN(ctx, permits); err != nil {
			return 0, false
		}
	}
	return wait, ok && f.heldFor() == 0
}

// granted records that a job of this cost has its permits.
func (f *flow) granted(cost int) {
	f.outage.end()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastCost, f.lastGrant, f.expected = cost, time.Now(), time.Time{}
}

// expect records that a job was turned away, with its permits this far off.
func (f *flow) expect(forecast time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.expected.IsZero() {
		f.expected = time.Now().Add(min(forecast, maxHold))
	}
}

// favorsCheaper reports whether permits seem to be going to jobs that cost less than this.
// Either the latest job here did, or permits that were expected have gone elsewhere.
func (f *flow) favorsCheaper(cost int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	overdue := !f.expected.IsZero() && time.Now().After(f.expected)
	return cost > 1 && (cost > f.lastCost || overdue)
}

// hold stops the key for d, and tells a limiter that can pass that on, as redislimit's can.
func (f *flow) hold(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	f.mu.Lock()
	if until := time.Now().Add(min(d, maxHold)); until.After(f.heldUntil) {
		f.heldUntil = until
	}
	f.mu.Unlock()
	if shared, ok := f.limiter.(interface {
		Hold(ctx context.Context, d time.Duration) error
	}); ok {
		if err := shared.Hold(context.WithoutCancel(ctx), d); err != nil {
			slog.WarnContext(ctx, "drip: other processes were not told of a hold", "key", f.key, "for", d, "err", err)
		}
	}
}

// heldFor returns what is left of the key's hold.
func (f *flow) heldFor() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return max(time.Until(f.heldUntil), 0)
}
