package pool_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/drip/drip/pool"
)

func (m *mix) handle(ctx context.Context, jobs []*mixJob) error {
	var d mixDice
	var successes int
	m.locked(func() {
		m.note("start %v, attempt %d", jobs, pool.AttemptNumber(ctx))
		m.checkStart(jobs, pool.AttemptNumber(ctx))
		m.started(jobs)
		d, successes = jobs[0].rng.fork(), jobs[0].key.successes
	})
	began := time.Now()
	if m.p != nil && d.oneIn(12) {
		m.offer(ctx, d)
	}
	select {
	case <-time.After(d.upTo(100 * time.Millisecond)):
	case <-ctx.Done():
	}
	cancelled, took := ctx.Err() != nil, time.Since(began)
	m.mu.Lock()
	wanted := slices.ContainsFunc(jobs, (*mixJob).wanted)
	if !slices.ContainsFunc(jobs, m.opaque) {
		excused := !wanted || m.cfg.Timeout > 0 && took >= m.cfg.Timeout || errors.Is(context.Cause(ctx), pool.ErrClosed) || m.p == nil
		m.expect(!cancelled || excused, "%v was cancelled, and is still wanted", jobs)
	}
	m.mu.Unlock()
	time.Sleep(d.upTo(time.Millisecond)) // or jobs that started together would time out together

	m.mu.Lock()
	defer m.mu.Unlock()
	m.expect(wanted || ctx.Err() != nil || slices.ContainsFunc(jobs, m.opaque), "nobody wants %v, and it was not cancelled", jobs)
	m.expect(m.cfg.Timeout == 0 || took <= m.cfg.Timeout || ctx.Err() != nil, "%v ran past its Timeout", jobs)
	return m.conclude(jobs, d, successes == jobs[0].key.successes)
}

// checkStart holds an attempt to every rule on when it may start, and with which jobs.
func (m *mix) checkStart(jobs []*mixJob, number int) {
	now, key := time.Now(), jobs[0].key
	m.expect(m.bucket.take(), "over the pool's limit")
	m.expect(key.most.take(), "over the key's limit")
	m.expect(!m.paused && !key.paused && !m.stopped, "started while paused or stopped")
	m.expect(!now.Before(key.held) || now.Equal(key.throttled), "started under a hold") // a refund by Used comes just before the hold
	if now.Sub(key.active) >= 10*time.Minute {
		key.failures = 0
	}
	m.expect(m.running < m.workers && key.running < m.keyWorkers(), "too many at once")
	if b := m.cfg.Breaker; b.Failures > 0 && key.failures >= b.Failures {
		m.expect(len(jobs) == 1 && now.Sub(key.probed) >= b.Cooldown, "started through an open breaker")
		key.probed = now
	}
	bytes, highest := 0, 0
	for _, j := range jobs {
		m.checkJobStart(j)
		m.expect(j.key == key, "a batch has two keys")
		bytes, highest = bytes+j.bytes, max(highest, j.counted+1)
	}
	m.expect(number == highest || slices.ContainsFunc(jobs, m.opaque), "attempt %d is numbered %d", highest, number)
	m.expect(number <= max(m.cfg.MaxAttempts, 1), "too many attempts")
	m.expect(len(jobs) <= m.batch.MaxSize && (len(jobs) == 1 || m.batch.MaxBytes == 0 || bytes <= m.batch.MaxBytes), "the batch is too large")
	m.markOvertaken(jobs)
	m.spendQuotas(jobs)
}

func (m *mix) checkJobStart(j *mixJob) {
	m.expect(!j.refused && !j.running && j.ends == 0 && j.into == nil, "%v may not run", j)
	for _, o := range m.jobs {
		m.expect(j.name == "" || !o.running || o.key != j.key || o.name != j.name, "one ID runs twice at once")
	}
	if !m.opaque(j) {
		m.expect(!j.final, "%v ran after its last attempt", j)
		m.expect(j.wanted(), "%v started though nobody wants it", j)
		m.expect(!time.Now().Before(j.due), "%v started early", j)
		m.expect(!m.overage(j), "%v started after MaxAge", j)
	}
}

// overage reports whether j is sure to have passed MaxAge.
func (m *mix) overage(j *mixJob) bool {
	return m.cfg.MaxAge > 0 && j.accepted && len(j.members) == 1 && time.Since(mixLater(j.firstDue, j.answered)) > m.cfg.MaxAge
}

// markOvertaken marks the jobs that the attempt should not have overtaken, unless they
// leave in this same instant. A probe may overtake, and so may a job whose price is known.
func (m *mix) markOvertaken(jobs []*mixJob) {
	last := jobs[len(jobs)-1]
	if m.cfg.Priority == nil || m.cfg.Keys.Ordered || m.cfg.Breaker.Failures > 0 || len(m.cfg.Quotas) > 0 || last.name != "" || m.dawdling > 0 {
		return
	}
	for _, o := range m.jobs {
		if o.key == last.key && o.name == "" && o.priority > last.priority && o.waiting() && mixLater(o.due, o.answered).Before(time.Now()) {
			o.overtakenBy = last
		}
	}
}

func (m *mix) keyWorkers() int {
	switch k := m.cfg.Keys; {
	case k.Ordered:
		return 1
	case k.Workers > 0:
		return k.Workers
	}
	return m.workers
}

func (m *mix) started(jobs []*mixJob) {
	key := jobs[0].key
	key.least.take()
	m.attempts = append(m.attempts, jobs)
	m.running, key.running, key.active = m.running+1, key.running+1, time.Now()
	for _, j := range jobs {
		j.running, j.backingOff, j.runs, j.overtakenBy = true, false, j.runs+1, nil
	}
}

// conclude draws how an attempt ends, and tells the model. Its failure is sure to count
// toward the breaker only if it is fresh: no success can have closed that since it began.
func (m *mix) conclude(jobs []*mixJob, d mixDice, fresh bool) error {
	key := jobs[0].key
	m.running, key.running, key.active = m.running-1, key.running-1, time.Now()
	whole, perJob, crash := m.drawResult(d), m.fn == nil && m.p != nil && d.oneIn(2), d.oneIn(30)
	errs, served, failed := make([]error, len(jobs)), false, false
	for i, j := range jobs {
		r := whole
		if crash {
			r = mixResult{err: errBroken, final: true}
		} else if perJob {
			r = m.drawResult(d)
		}
		m.note("end %v: %v (crash: %v)", j, r.err, crash)
		errs[i], served, failed = r.err, served || r.err == nil, failed || r.outage && j.submitted() && !m.opaque(j)
		j.running, j.last, j.succeeded = false, r.err, r.err == nil
		j.final = r.final || !r.requeued && j.counted+1 >= m.cfg.MaxAttempts
		if r.requeued {
			j.due, j.backingOff = time.Now().Add(r.wait), true
		}
		if r.hold > 0 {
			key.held, key.throttled = mixLater(key.held, time.Now().Add(r.hold)), time.Now()
		}
	}
	if served {
		key.failures, key.probed, key.successes = 0, time.Time{}, key.successes+1
	} else if failed && fresh {
		key.failures++
	}
	if crash {
		mixCrash(d)
	}
	if perJob {
		return fmt.Errorf("wrapped: %w", pool.PerJob(errs))
	}
	return whole.err
}

// A mixResult is an error, and what it asks of the pool.
type mixResult struct {
	err                     error
	final, outage, requeued bool
	wait, hold              time.Duration
}

func (m *mix) drawResult(d mixDice) mixResult {
	if d.IntN(100) >= m.failing {
		return mixResult{final: true}
	}
	switch wait := d.upTo(300 * time.Millisecond); d.IntN(9) {
	case 0:
		return mixResult{err: pool.Permanent(errBroken), final: true}
	case 1:
		return mixResult{err: pool.Throttled(errBroken, wait), hold: wait}
	case 2:
		return mixResult{err: pool.Requeue(pool.Throttled(errBroken, wait), 0), hold: wait, requeued: true}
	case 3:
		return mixResult{err: pool.Requeue(errBroken, wait), wait: wait, requeued: true, outage: true}
	case 4:
		return mixResult{err: pool.Requeue(nil, wait), wait: wait, requeued: true}
	}
	return mixResult{err: errBroken, outage: true}
}

func mixCrash(d mixDice) {
	if d.oneIn(2) {
		runtime.Goexit()
	}
	panic("on purpose")
}
