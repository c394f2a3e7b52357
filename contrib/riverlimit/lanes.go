package riverlimit

import (
	"cmp"
	"sync"
	"time"

	"github.com/drip/drip/ticker"
)

// lanes finds a key's lane, and forgets the idle ones as it goes.
type lanes struct {
	limiter  func(key string) (ticker.Limiter, error)
	keepIdle time.Duration

	mu    sync.Mutex
	byKey map[string]*lane
	swept time.Time
}

func (t *lanes) get(key string) (*lane, error) {
	if l := t.find(key, nil); l != nil {
		return l, nil
	}
	limiter, err := t.limiter(key) // the user's function, so not under the lock
	if err != nil {
		return nil, err
	}
	return t.find(key, &lane{limiter: limiter}), nil
}

// find returns key's lane. If it has none, fresh becomes it, unless that is nil too.
func (t *lanes) find(key string, fresh *lane) *lane {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if now.Sub(t.swept) > t.keepIdle {
		kept := map[string]*lane{} // a new map, since one that is emptied does not shrink
		for key, l := range t.byKey {
			if now.Sub(l.used) <= t.keepIdle || l.heldFor() > 0 {
				kept[key] = l
			}
		}
		t.byKey, t.swept = kept, now
	}
	l := cmp.Or(t.byKey[key], fresh)
	if l != nil {
		t.byKey[key], l.used = l, now
	}
	return l
}
