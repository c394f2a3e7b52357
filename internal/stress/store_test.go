package stress

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"

	"github.com/drip/drip/pool"
)

// A store is a pool.Store in memory.
type store struct {
	flaky bool // a write sometimes fails, before its changes are made or after

	mu      sync.Mutex
	records map[int64]pool.Record
	behind  bool // the last write failed
}

func newStore(flaky bool) *store { return &store{flaky: flaky, records: map[int64]pool.Record{}} }

func (s *store) Acquire(_ context.Context, load func(pool.Record)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, record := range s.records {
		load(record)
	}
	return nil
}

func (s *store) Release() {}

func (s *store) Write(_ context.Context, changes []pool.Change) error {
	runtime.Gosched() // so that other things happen during a write, even on one core
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.behind = s.flaky && rand.IntN(5000) == 0; s.behind && rand.IntN(2) == 0 {
		return errFlaky
	}
	for _, c := range changes {
		if c.Op == pool.OpPut {
			s.records[c.ID] = c.Record
		} else {
			delete(s.records, c.ID)
		}
	}
	if s.behind {
		return errFlaky
	}
	return nil
}

// restart has a second pool run what the round's pool has left in its store. If that pool's last
// write failed, the jobs that it had done with may be there too, and those are not counted.
func (r *round) restart() {
	behind := r.store.behind
	r.store.flaky = false
	p, err := pool.New(func(_ context.Context, id int) error {
		f := &r.fates[id]
		if gone := f.merged || f.ends.Load() > 0 || !f.accepted && !f.viaDo; !gone || !behind {
			r.expect(!gone, "a job that had gone was left in the store")
			r.ended(id)
		}
		return nil
	}, pool.Config[int]{Workers: 1, Store: r.store})
	if err != nil {
		panic(err)
	}
	r.expect(p.Restore(context.Background()) == nil && p.WaitIdle(context.Background()) == nil, "the stored jobs did not run")
	_, err = p.Shutdown(context.Background())
	r.expect(err == nil && len(r.store.records) == 0, "the store is not empty when all its jobs have ended")
}
