package ticker

import (
	"time"

	"github.com/drip/drip/internal/pace"
)

// A keyMeter is one key's state in a Keyed. Its shard's lock guards it.
type keyMeter struct {
	gate    *pace.Gate    // there while waiters is above zero
	account pace.Account  // while there is a gate, guarded by that too
	waiters int           // calls that are using the gate
	linger  time.Duration // how long the key is remembered once it is full
}

// plan needs no gate, since waiters change neither the rate nor the burst.
func (m *keyMeter) plan() pace.Plan { return m.account.Plan() }

// update runs change with the account locked.
func (m *keyMeter) update(now time.Duration, change func(now time.Duration)) {
	if m.gate != nil {
		m.gate.Update(change)
	} else {
		change(now)
	}
}

// follow changes m's plan.
func (m *keyMeter) follow(now time.Duration, p pace.Plan) {
	m.linger = max(m.linger, m.plan().Linger(p))
	m.update(now, func(now time.Duration) {
		m.account.SetBurst(now, int64(p.Burst))
		m.account.SetRate(now, p.Rate)
	})
}

// forgetAt returns when a new meter would do as well as m.
func (m *keyMeter) forgetAt() time.Duration {
	if m.gate != nil {
		return pace.Never
	}
	return pace.Add(m.account.Full(), m.linger)
}
