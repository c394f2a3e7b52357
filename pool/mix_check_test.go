package pool_test

import (
	"cmp"
	"maps"
	"slices"
	"testing/synctest"
	"time"

	"github.com/drip/drip/pool"
)

// wait lets time pass, and checks the pool at rest before and after.
func (m *mix) wait(d time.Duration) {
	m.check()
	time.Sleep(d)
	m.check()
}

func (m *mix) check() {
	synctest.Wait()
	s := m.p.Stats()
	var events int
	m.locked(func() {
		m.checkStats(s)
		events = len(m.trace)
	})
	// KeyStats brings the pool up to date, which would hide a stale clock if it were always called.
	if !m.rng.oneIn(3) {
		return
	}
	keys := maps.Collect(m.p.KeyStats())
	synctest.Wait()
	after := m.p.Stats()
	m.mu.Lock()
	defer m.mu.Unlock()
	if after.Accepted > s.Accepted && s.Waiting+s.Delayed >= cmp.Or(m.cfg.Keys.Capacity, s.Capacity) {
		return // a job that can start at once needs no room, but no timer is set to let one in
	}
	m.expect(len(m.trace) == events && after == s, "the pool had work to do, and did it only when it was looked at:\n%+v\n%+v", s, after)
	if m.dawdling > 0 {
		return
	}
	for _, key := range m.keys {
		if !m.closed {
			m.checkKey(key, keys[key.name], s)
		}
		m.expect(!m.couldStart(key, keys, s), "key %q waits beside an unused permit and a free worker: %+v", key.name, keys)
	}
}

func (m *mix) checkStats(s pool.Stats) {
	m.expect(s.Accepted == int64(s.Waiting+s.Delayed+s.Running)+s.Succeeded+s.Failed+s.Withdrawn && s.Expired+s.Shed <= s.Failed &&
		min(s.Waiting, s.Delayed) >= 0, "the figures do not add up: %+v", s)
	m.expect(s.Waiting+s.Delayed+s.Running <= m.cfg.Capacity+m.mostWorkers*m.batch.MaxSize, "the pool holds too many: %+v", s)
	running := 0
	for _, j := range m.jobs {
		if j.running {
			running++
		}
		if m.dawdling == 0 && !m.opaque(j) {
			m.expect(m.closed || !j.waiting() || !m.overage(j), "%v is waiting after MaxAge", j)
			m.expect(m.closed || !j.waiting() || j.overtakenBy == nil, "%v overtook %v", j.overtakenBy, j)
			m.expect(j.ctx == nil || j.ctx.Err() == nil || !j.answered.IsZero(), "the Do of %v outlasts its context", j)
		}
	}
	m.expect(s.Running == running || m.dawdling > 0, "%d are running: %+v", running, s)
}

// checkKey compares one key's figures with the model, and looks for a submitter who waits beside room.
func (m *mix) checkKey(key *mixKey, k pool.KeyStats, s pool.Stats) {
	m.expect(k.Paused == key.paused && k.HeldFor == max(time.Until(key.held), 0), "key %q is wrongly paused or held: %+v", key.name, k)
	var sure, unsure []*mixJob
	for _, j := range m.jobs {
		switch {
		case j.key != key:
		case m.opaque(j):
			return
		case j.waiting():
			sure = append(sure, j)
		case j.live() && !j.running:
			unsure = append(unsure, j)
		}
	}
	size := k.Waiting + k.Delayed
	hasRoom := s.Waiting+s.Delayed < s.Capacity && size < cmp.Or(m.cfg.Keys.Capacity, s.Capacity)
	m.expect(len(sure) <= size && size <= len(sure)+len(unsure), "key %q has %v, and perhaps %v: %+v", key.name, sure, unsure, k)
	m.expect(!hasRoom || size == len(sure)+len(unsure), "one of %v waits beside room: %+v", unsure, k)
	notDue := slices.DeleteFunc(sure, func(j *mixJob) bool { return !time.Now().Before(j.due) })
	late := m.dawdles && m.batch.MaxSize > 1 // a slow Merge puts off the backoff of the rest of its batch
	m.expect(len(notDue) <= k.Delayed && (late || k.Delayed <= len(notDue)+len(unsure)), "key %q has %v delayed: %+v", key.name, notDue, k)
}

// couldStart reports whether key has a job that is due, and nothing to wait for.
func (m *mix) couldStart(key *mixKey, keys map[string]pool.KeyStats, s pool.Stats) bool {
	k, now := keys[key.name], time.Now()
	ready, backingOff, overdue := k.Waiting, false, false
	var payers []*mixJob
	for _, j := range m.jobs {
		if j.key != key || !j.live() && !m.opaque(j) {
			continue
		}
		if j.running && j.name != "" { // its twin may be one of those waiting
			ready--
		}
		backingOff = backingOff || j.backingOff && now.Before(j.due)
		overdue = overdue || j.waiting() && j.name == "" && !m.closed && now.Sub(mixLater(j.due, j.answered)) > m.batch.MaxWait && j.ctx == nil
		payers = append(payers, j)
	}
	full := ready >= m.batch.MaxSize || s.Waiting+s.Delayed >= s.Capacity || m.cfg.Keys.Capacity > 0 && k.Waiting+k.Delayed >= m.cfg.Keys.Capacity
	switch {
	case ready <= 0, m.paused, key.paused, now.Before(key.held):
	case m.running >= m.workers, key.running >= k.Workers:
	case m.cfg.AdaptWorkers && key.running > 0: // the search dips below the figure that it shows
	case !m.bucket.unused(), !key.least.unused():
	case m.cfg.Keys.Ordered && backingOff:
	case m.batch.MaxWait > 0 && !overdue && !full && !m.closed:
	case m.cfg.AdaptRate && now.Sub(mixLater(key.active, key.held)).Seconds() < 2/k.Rate.PerSecond():
	case k.BreakerOpen && m.awaitsProbe(key, keys):
	case slices.ContainsFunc(m.limiters, func(l *mixLimiter) bool { return l.busy() && len(payers) > 0 && l.cost(payers) > 0 }):
	default:
		return true
	}
	return false
}

// awaitsProbe reports whether key, whose breaker is open, may be cooling down or behind other probes.
func (m *mix) awaitsProbe(key *mixKey, keys map[string]pool.KeyStats) bool {
	others := 0
	for name, k := range keys {
		if name != key.name && k.BreakerOpen && k.Running > 0 {
			others++
		}
	}
	// A probe that could not be paid for is followed by a cooldown too, and no handler sees it.
	return key.running > 0 || time.Since(key.active) < m.cfg.Breaker.Cooldown || others >= max(m.workers/2, 1) || len(m.cfg.Quotas) > 0
}

// audit accounts for every job, once the pool has finished.
func (m *mix) audit() {
	s := m.p.Stats()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.expect(s.Accepted == s.Succeeded+s.Failed+s.Withdrawn, "jobs remain: %+v", s)
	var submitted, called, merged int64
	for _, j := range m.jobs {
		if j.into != nil {
			merged++
		}
		if j.ctx != nil {
			called++
		}
		if !j.accepted {
			continue
		}
		submitted++
		standsIn := func(o *mixJob) bool { return o.key == j.key && o.name == j.name && o.ends == 1 }
		m.expect(j.root().ends == 1 || m.opaque(j) && slices.ContainsFunc(m.jobs, standsIn), "%v never ended", j)
	}
	m.expect(submitted <= s.Accepted+s.Merged && s.Accepted+s.Merged <= submitted+called, "%d were submitted: %+v", submitted, s)
	m.expect(m.cfg.Coalesce.Merge == nil || s.Merged == merged, "%d were merged: %+v", merged, s)
	m.auditQuotas()
	m.auditOrder()
}

// auditOrder checks that no attempt on an ordered key started until the jobs before it had ended for good.
func (m *mix) auditOrder() {
	if !m.cfg.Keys.Ordered {
		return
	}
	lastAttempt := map[*mixJob]int{}
	for i, jobs := range m.attempts {
		for _, j := range jobs {
			lastAttempt[j] = i
		}
	}
	for i, jobs := range m.attempts {
		for at, j := range jobs {
			for _, o := range m.jobs {
				if o.precedes(j) && !slices.Contains(jobs[:at], o) {
					last, ran := lastAttempt[o]
					m.expect((!ran || last < i) && o.toldAfter <= i && !o.handedBack, "%v, in attempt %d, overtook %v", j, i, o)
				}
			}
		}
	}
}
