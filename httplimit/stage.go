package httplimit

import (
	"time"

	"github.com/drip/drip/internal/pace"
)

// A stage is a line in which a key's requests wait, one permit each. It is the
// ledger of its own gate, which guards the other fields.
type stage struct {
	gate        *pace.Gate
	clock       pace.Clock
	account     pace.Account  // the key's rate, burst and hold
	spread      *spread       // a second condition on each permit; may be nil
	closedUntil time.Duration // until then, more of the hold is left than a request will wait for
}

// hold grants nothing for d, and closes the stage for all but the last maxWait of that.
func (s *stage) hold(now, d, maxWait time.Duration) {
	s.account.HoldFor(now, d)
	if d > maxWait {
		s.closedUntil = max(s.closedUntil, pace.Add(now, d-maxWait))
	}
}

// Burst is zero while the stage is closed. The gate then turns away all who come or
// are waiting, with pace.ErrTooLarge.
func (s *stage) Burst() int64 {
	if s.closedUntil > 0 && s.clock.Now() < s.closedUntil {
		return 0
	}
	return s.account.Burst()
}

func (s *stage) Due(n int64) time.Duration {
	if s.spread == nil {
		return s.account.Due(n)
	}
	return max(s.account.Due(n), s.spread.due(n))
}

// Woke tells only the condition that was waited for: the other was not late, but idle.
func (s *stage) Woke(now time.Duration, n int64) {
	if s.spread != nil && s.spread.due(n) > s.account.Due(n) {
		s.spread.woke(now)
	} else {
		s.account.Woke(now, n)
	}
}

func (s *stage) Take(now time.Duration, n int64) {
	s.account.Take(now, n)
	if s.spread != nil {
		s.spread.take(now)
	}
}
