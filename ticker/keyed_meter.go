package ticker

import (
	"cmp"
	"fmt"
	"time"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
)

// A plan is what a Keyed's limit function says of a key.
type plan struct {
	rate  pace.Rate
	burst int
}

func (p plan) valid() bool { return p.rate.Valid() && 1 <= p.burst && int64(p.burst) <= pace.MaxBurst }

func (p plan) check(key string) error {
	if p.valid() {
		return nil
	}
	of := fmt.Sprintf(" of key %q", key)
	return cmp.Or(p.rate.Check("rate"+of), invalid.Range("burst"+of, p.burst, 1, pace.MaxBurst))
}

// A keyMeter is one key's state in a Keyed. Its shard's lock guards it.
type keyMeter struct {
	gate    *pace.Gate    // there while waiters is above zero
	account pace.Account  // while there is a gate, guarded by that too
	waiters int           // calls that are using the gate
	linger  time.Duration // how long the key must be remembered once it is full
}

// plan needs no gate, since waiters change neither the rate nor the burst.
func (m *keyMeter) plan() plan { return plan{m.account.Rate(), int(m.account.Bucket.Burst())} }

// update runs change with the account locked.
func (m *keyMeter) update(now time.Duration, change func(now time.Duration)) {
	if m.gate != nil {
		m.gate.Update(change)
	} else {
		change(now)
	}
}

// follow changes m's plan. A key whose burst falls is remembered for as long as
// the old burst takes to earn: forgotten sooner, it could come back to it for free.
func (m *keyMeter) follow(now time.Duration, p plan) {
	if old := m.plan(); p.burst < old.burst {
		empty := pace.NewBucket(old.rate, int64(old.burst))
		empty.Take(0, empty.Burst())
		m.linger = max(m.linger, empty.Full())
	}
	m.update(now, func(now time.Duration) {
		m.account.SetBurst(now, int64(p.burst))
		m.account.SetRate(now, p.rate)
	})
}

// forgetAt returns when a new meter would do as well as m.
func (m *keyMeter) forgetAt() time.Duration {
	if m.gate != nil {
		return pace.Never
	}
	return pace.Add(m.account.Full(), m.linger)
}
