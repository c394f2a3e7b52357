package httplimit

import (
	"sync"
	"time"
	"weak"

	"github.com/drip/drip/internal/keyed"
	"github.com/drip/drip/internal/pace"
)

const (
	fewKeys       = 1024 // so many may wait for a later call to forget them
	sweepInterval = time.Second
)

// A table is state for each key, behind a lock. Each call forgets a few keys whose
// time has come. In case the calls stop, a large table is also swept by a timer,
// which ends when the table is small again or is no longer referenced.
type table[V any] struct {
	clock pace.Clock

	mu       sync.Mutex
	keys     keyed.Table[V]
	sweeping bool // the timer is set
}

// with runs f with the table locked.
func (t *table[V]) with(f func(now time.Duration)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.clock.Now()
	t.keys.Sweep(now)
	f(now)
	if !t.sweeping && t.keys.Len() > fewKeys {
		t.sweeping = true
		ref := weak.Make(t)
		time.AfterFunc(sweepInterval, func() {
			if t := ref.Value(); t != nil {
				t.sweep()
			}
		})
	}
}

// sweep forgets every key that is due, a batch at a time so that calls can get in between.
func (t *table[V]) sweep() {
	for more := true; more; {
		t.with(func(now time.Duration) {
			more = t.keys.NextSweep() <= now
			t.sweeping = more
		})
	}
}
