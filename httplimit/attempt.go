package httplimit

import (
	"context"
	"net/http"
	"time"

	"github.com/drip/drip/internal/adapt"
	"github.com/drip/drip/ticker"
)

// An attempt is one sending of a request, as its key's limit sees it. Its methods
// are its steps, in order. It can fail after any of them, and then skips to end.
type attempt struct {
	limit     *limit
	admitted  bool          // it has passed the first stage
	began     time.Duration // when it did
	number    int64         // among the key's requests, from 1; 0 until it may be sent
	departure adapt.Departure
	report    *report // in its answer, if that was the latest news
	silent    bool    // its answer shows that the server reports no quota
}

// wait returns when the request may be sent.
func (a *attempt) wait(ctx context.Context, quota ticker.Limiter) error {
	l := a.limit
	if err := ctx.Err(); err != nil {
		return err
	}
	_, prompt := l.stages[0].gate.TryN(1)
	if !prompt {
		if err := l.stages[0].gate.WaitN(ctx, 1); err != nil {
			l.turnedAway.Store(true)
			return err
		}
	}
	a.admitted, a.began = true, l.clock.Now()
	if quota != nil {
		if err := quota.WaitN(ctx, 1); err != nil {
			return quotaError{err}
		}
		if err := l.stages[1].gate.WaitN(ctx, 1); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent++
	l.inFlight++
	a.number = l.sent
	if l.search != nil {
		a.departure = l.search.Depart(l.clock.Now(), l.turnedAway.Swap(false) || !prompt)
	}
	return nil
}

// hear weighs the quotas in the answer against those that the key has heard of,
// and reports whether they are the latest news.
func (a *attempt) hear(resp *http.Response, reported []allowance) (current bool) {
	l := a.limit
	l.mu.Lock()
	defer l.mu.Unlock()
	tight, ok := tightest(reported, l.inFlight-1)
	if !ok { // a cache's copy shows that there is a quota, and a failing gateway does not speak for the server
		a.silent = !copiesQuota(resp.Header) && resp.StatusCode < http.StatusInternalServerError
		return false
	}
	r := &report{allowance: tight, arrived: l.clock.Now(), request: a.number, sent: l.sent, inFlight: l.inFlight - 1}
	r.date, _ = date(resp.Header.Get("Date"))
	if l.latest != nil {
		if !r.supersedes(l.latest) {
			return false
		}
		r.request = max(r.request, l.latest.request)
	}
	l.latest, a.report = r, r
	return true
}

// obey applies the answer to each stage in one step, so that what a report or a
// higher rate allows cannot slip out ahead of the hold.
func (a *attempt) obey(refused bool, hold time.Duration) {
	l := a.limit
	if l.search == nil && hold <= 0 && l.stages[0].spread == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	slower := l.search != nil && refused && l.search.Refused(a.departure)
	faster := l.search != nil && !refused && l.search.Served(a.departure)
	l.update(func(s *stage, now time.Duration) {
		if slower || faster {
			s.account.SetRate(now, l.search.Pace())
		}
		if slower {
			s.account.Hold(now, 0) // the server's bucket is empty, so ours should be
		}
		s.account.HoldFor(now, hold)
		switch {
		case s.spread == nil:
		case a.silent:
			s.spread.hearNothing(now)
		case a.report != nil && a.report == l.latest:
			s.spread.hear(now, a.report.allowance)
		}
	})
}

func (a *attempt) end() {
	l := a.limit
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.number > 0 {
		l.inFlight--
	}
	if a.admitted {
		l.updateSpread(func(s *spread, now time.Duration) { s.end(now, a.began) })
	}
}
