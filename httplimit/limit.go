package httplimit

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drip/drip/internal/adapt"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/ticker"
)

// remember is how long an idle key keeps a rate that it has learned.
const remember = 10 * time.Minute

// A limit is what a transport keeps for one key.
type limit struct {
	requests int // inside RoundTrip; guarded by the transport
	clock    pace.Clock

	// With a Quota there are two stages, one on each side of it. The first keeps
	// a slow or held key from spending the quota ahead of time, and the second
	// spaces out the callers that the quota lets go together.
	stages []stage

	turnedAway atomic.Bool // a request could not wait for its permit, since the last was sent

	mu     sync.Mutex  // orders changes to the stages, and guards search
	search *adapt.Rate // nil unless the transport is adaptive
}

type stage struct {
	gate   *pace.Gate
	bucket pace.Bucket // guarded by gate
}

func (l *limit) init(clock pace.Clock, r pace.Rate, cfg *Config) {
	l.clock, l.stages = clock, make([]stage, 1)
	if cfg.Quota != nil {
		l.stages = make([]stage, 2)
	}
	for i := range l.stages {
		s := &l.stages[i]
		s.bucket = pace.NewBucket(r, int64(cfg.Burst))
		s.gate = pace.NewGate(clock, &s.bucket)
	}
	if cfg.Adaptive {
		l.search = adapt.NewRate(r, cfg.MaxWait)
	}
}

// wait returns when a request may be sent.
func (l *limit) wait(ctx context.Context, quota ticker.Limiter) (adapt.Departure, error) {
	if err := ctx.Err(); err != nil {
		return adapt.Departure{}, err
	}
	_, prompt := l.stages[0].gate.TryN(1)
	if !prompt {
		if err := l.stages[0].gate.WaitN(ctx, 1); err != nil {
			l.turnedAway.Store(true)
			return adapt.Departure{}, err
		}
	}
	if quota != nil {
		if err := quota.WaitN(ctx, 1); err != nil {
			return adapt.Departure{}, fmt.Errorf("quota: %w", err)
		}
		if err := l.stages[1].gate.WaitN(ctx, 1); err != nil {
			return adapt.Departure{}, err
		}
	}
	if l.search == nil {
		return adapt.Departure{}, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.search.Depart(l.clock.Now(), l.turnedAway.Swap(false) || !prompt), nil
}

// learn applies the answer to a request.
func (l *limit) learn(sent adapt.Departure, refused bool, hold time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.search == nil:
	case refused && l.search.Refused(sent):
		l.update(func(b *pace.Bucket, now time.Duration) {
			b.SetRate(now, l.search.Pace())
			b.Hold(now, 0) // the server's bucket is empty, so ours should be
		})
	case !refused && l.search.Served(sent):
		l.update(func(b *pace.Bucket, now time.Duration) { b.SetRate(now, l.search.Pace()) })
	}
	if hold > 0 {
		l.update(func(b *pace.Bucket, now time.Duration) { b.Hold(pace.Add(now, hold), 1) })
	}
}

func (l *limit) setRate(r pace.Rate) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.search != nil {
		l.search.SetCeiling(r)
		r = l.search.Pace()
	}
	l.update(func(b *pace.Bucket, now time.Duration) { b.SetRate(now, r) })
}

// settled returns the rate that the search has come to, rounded for people to read.
func (l *limit) settled() pace.Rate {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.search.Rounded(100)
}

// worthKeepingUntil returns the instant from which a new limit would do as well as l.
func (l *limit) worthKeepingUntil() (until time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.update(func(b *pace.Bucket, _ time.Duration) { until = max(until, b.Full()) })
	if l.search != nil && !l.search.AtCeiling() {
		until = pace.Add(max(until, l.clock.Now()), remember)
	}
	return until
}

func (l *limit) update(change func(b *pace.Bucket, now time.Duration)) {
	for i := range l.stages {
		s := &l.stages[i]
		s.gate.Update(func(now time.Duration) { change(&s.bucket, now) })
	}
}
