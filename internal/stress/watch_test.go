package stress

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// stalled is how many looks, a millisecond or more apart, may find that nothing has
// happened. It is a count and not a time, so a frozen process is not taken for a stalled one.
const stalled = 10_000

// watch checks the pool's figures, its rate and its progress until it is done.
func (r *round) watch(random *rand.Rand) {
	rate := r.cfg.Limit.Rate().PerSecond()
	var lowest float64 // the least by which starts have ever been ahead of the rate
	var progress int64
	for looks := 0; ; looks++ {
		if r.meddled {
			r.meddle(random)
		}
		before := time.Since(r.began)
		s, starts := r.pool.Stats(), r.starts.Load()
		held := s.Waiting + s.Delayed + s.Running
		r.expect(s.Accepted == int64(held)+s.Succeeded+s.Failed+s.Withdrawn, "the figures do not add up")
		r.expect(held <= s.Capacity+r.mostWorkers()*max(r.batch.MaxSize, 1), "the pool holds too many jobs")
		if r.cfg.Limit != (pool.Limit{}) {
			r.expect(float64(starts)-lowest <= r.allowed(r.cfg.Limit), "the pool is over its limit")
			lowest = min(lowest, float64(starts)-rate*before.Seconds())
		}
		if now := starts + s.Succeeded + s.Failed + s.Withdrawn; now != progress {
			progress, looks = now, 0
		} else if looks > stalled {
			debug.SetTraceback("all")
			panic(fmt.Sprintf("the pool has stalled: %+v, with %+v and %+v", s, r.cfg, r.batch))
		}
		select {
		case <-time.After(time.Millisecond):
		case <-r.pool.Done():
			return
		}
	}
}

func (r *round) mostWorkers() int {
	if r.meddled {
		return mostWorkers
	}
	return r.cfg.Workers
}

// allowed returns how many attempts l can have let start by now. The system may stop
// each worker between its permit and its handler, so that it starts beside later ones.
func (r *round) allowed(l pool.Limit) float64 {
	return float64(l.Burst()+r.mostWorkers()) + l.Rate().PerSecond()*(time.Since(r.began)+ratetest.Tolerance).Seconds()
}

// meddle changes the pool. Its errors are for a pool that has no such limit, or has finished.
func (r *round) meddle(random *rand.Rand) {
	switch key := r.keys[random.IntN(len(r.keys))].name; random.IntN(12) {
	case 0:
		r.pool.Pause()
		runtime.Gosched()
		r.pool.Resume()
	case 1:
		r.pool.PauseKey(key)
		runtime.Gosched()
		r.pool.ResumeKey(key)
	case 2:
		_ = r.pool.RefreshKey(key)
	case 3:
		_ = r.pool.SetWorkers(1 + random.IntN(mostWorkers))
	case 4:
		if most := r.cfg.Limit; most != (pool.Limit{}) {
			rate := ticker.Per(int(most.Rate().PerSecond())>>random.IntN(2), time.Second)
			_ = r.pool.SetLimit([]pool.Limit{pool.LeakyBucket(rate), pool.TokenBucket(rate, 1+random.IntN(most.Burst()))}[random.IntN(2)])
		}
	case 5:
		r.ended(r.pool.Remove(func(id int) bool { return id%50 == 0 })...)
	case 6:
		for _, k := range r.pool.KeyStats() {
			r.expect(min(k.Waiting, k.Delayed, k.Running) >= 0, "a key has fewer than no jobs")
		}
	}
}

// audit checks every job's fate, once the pool is done, and returns how many it took.
func (r *round) audit() int {
	s, merges := r.pool.Stats(), r.cfg.Coalesce.ID != nil
	unseen := merges && r.cfg.Coalesce.Merge == nil
	var vanished int64
	for id := range int(r.next.Load()) {
		f := &r.fates[id]
		root := f
		for root.merged {
			root = &r.fates[root.into]
		}
		runs, ends, ok := f.runs.Load(), root.ends.Load(), false
		switch {
		case f.accepted && ends == 0 && unseen && r.idOf(id) != "":
			vanished, ok = vanished+1, true
		case f.accepted:
			ok = ends == 1
		case f.viaDo:
			ok = ends == 0 || ends == 1 && (merges || r.cfg.OnDone == nil)
		default:
			ok = runs == 0 && ends == 0 && !f.merged
		}
		if !ok || runs > mostAttempts && !merges && r.batch.MaxSize == 0 {
			r.fail(fmt.Errorf("job %d (accepted: %v, Do: %v) ran %d times and ended %d times", id, f.accepted, f.viaDo, runs, ends))
		}
	}
	r.expect(!unseen || vanished == s.Merged, "jobs were lost, and not merged")
	r.expect(s.Accepted == s.Succeeded+s.Failed+s.Withdrawn, "jobs remain")
	for i := range r.keys {
		r.expect(r.cfg.Keys.Limit == nil || float64(r.keys[i].starts.Load()) <= r.allowed(r.plan), "a key is over its limit")
	}
	for _, q := range r.quotas {
		r.expect(q.spent.Load() <= q.granted.Load(), "a quota was not paid")
		r.expect(q.charges.Load() == q.settlings.Load(), "a charge was not settled exactly once")
	}
	return int(s.Accepted + s.Merged)
}
