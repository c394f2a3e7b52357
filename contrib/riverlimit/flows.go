package riverlimit

import (
	"cmp"
	"sync"
	"time"

	"github.com/drip/drip/ticker"
)

// flows finds a key's flow, and forgets the idle ones as it goes.
type flows struct {
	limiter  func(key string) (ticker.Limiter, error)
	keepIdle time.Duration

	mu    sync.Mutex
	byKey map[string]*flow
	swept time.Time
}

func (t *flows) get(key string) (*flow, error) {
	if f := t.find(key, nil); f != nil {
		return f, nil
	}
	limiter, err := t.limiter(key) // the user's function, so not under the lock
	if err != nil {
		return nil, err
	}
	return t.find(key, &flow{key: key, limiter: limiter}), nil
}

// find returns key's flow. If it has none, fresh becomes it, unless that is nil too.
func (t *flows) find(key string, fresh *flow) *flow {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if now.Sub(t.swept) > t.keepIdle {
		kept := map[string]*flow{} // a new map, since one that is emptied does not shrink
		for key, f := range t.byKey {
			if now.Sub(f.used) <= t.keepIdle || f.heldFor() > 0 {
				kept[key] = f
			}
		}
		t.byKey, t.swept = kept, now
	}
	f := cmp.Or(t.byKey[key], fresh)
	if f != nil {
		t.byKey[key], f.used = f, now
	}
	return f
}
