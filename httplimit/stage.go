package httplimit

import (
	"time"

	"github.com/drip/drip/internal/pace"
)

// A stage is a line in which a key's requests wait, one permit each. It is the
// ledger of its own gate, which guards the other fields.
type stage struct {
	gate    *pace.Gate
	account pace.Account // the key's rate, burst and hold
	spread  *spread      // a second condition on each permit; may be nil
}

func (s *stage) Burst() int64 { return s.account.Burst() }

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
