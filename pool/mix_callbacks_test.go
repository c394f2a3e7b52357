package pool_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// mayCrash sometimes ends a user's function with a panic or a Goexit.
func (m *mix) mayCrash(where string, j *mixJob) {
	if m.crashes && j.rng.oneIn(15) {
		m.note("%s crashes on %v", where, j)
		mixCrash(j.rng)
	}
}

// mayDawdle sometimes makes a user's function slow. It lets go of the lock meanwhile.
func (m *mix) mayDawdle(where string, j *mixJob) {
	if !m.dawdles || !j.rng.oneIn(4) {
		return
	}
	d := j.rng.upTo(80 * time.Millisecond)
	m.note("%s takes %v on %v", where, d, j)
	m.dawdling++
	m.mu.Unlock()
	time.Sleep(d)
	m.mu.Lock()
	m.dawdling--
}

func (m *mix) backoff(j *mixJob, attempt int, err error) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.expect(m.opaque(j) || attempt == j.counted+1, "attempt %d at %v is numbered %d", j.counted+1, j, attempt)
	m.expect(!errors.Is(err, context.DeadlineExceeded) || !j.submitted() || m.opaque(j), "%v failed by another job's deadline", j)
	m.mayCrash("Backoff", j)
	d := j.rng.upTo(200*time.Millisecond) * time.Duration(j.rng.IntN(3))
	m.note("%v backs off for %v: %v", j, d, err)
	j.counted, j.due, j.backingOff = attempt, time.Now().Add(d), true
	return d
}

func (m *mix) onAttempt(j *mixJob, a pool.Attempt) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.expect(m.opaque(j) || a.N == j.counted+1, "attempt %d at %v is numbered %d", j.counted+1, j, a.N)
	m.expect(a.Waited >= 0 && a.Took >= 0 && a.Waited+a.Took <= time.Since(j.offered) || m.opaque(j), "%v: %+v", j, a)
	m.expect(m.opaque(j) || a.Waited+a.Took <= time.Since(j.due) || j.backingOff, "%v waited less than %v", j, a.Waited)
	m.expect(a.Err != nil || j.succeeded, "OnAttempt was told that %v succeeded", j)
	m.mayCrash("OnAttempt", j)
}

func (m *mix) merge(waiting, next *mixJob) *mixJob {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.note("merge %v into %v", next, waiting)
	m.expect(waiting.key == next.key && waiting.name == next.name && next.name != "", "they are not twins")
	runs := waiting.runs + next.runs
	m.mayDawdle("Merge", next)
	m.expect(runs == waiting.runs+next.runs && !waiting.running && !next.running, "%v or %v ran during its Merge", waiting, next)
	m.expect(waiting.ends+next.ends == 0 && waiting.into == nil && next.into == nil, "%v or %v had gone before its Merge", waiting, next)
	m.mayCrash("Merge", next)
	next.into, waiting.members = waiting, append(waiting.members, next.members...)
	if !waiting.backingOff && next.due.Before(waiting.due) {
		waiting.due, waiting.firstDue = next.due, next.firstDue
	}
	waiting.counted = 0
	return waiting
}

func (m *mix) onDone(j *mixJob, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.note("OnDone %v: %v", j, err)
	m.ended(j)
	m.checkResult(j, err)
	m.mayDawdle("OnDone", j)
	j.toldAfter = len(m.attempts)
	m.mayCrash("OnDone", j)
	if d := j.rng.fork(); m.p != nil && d.oneIn(12) {
		next := m.newJob(d)
		m.mu.Unlock()
		defer m.mu.Lock()
		m.submit(next, "OnDone's TrySubmit", func() error { return m.p.TrySubmit(context.Background(), next) })
	}
}

// ended records that j has been reported or handed back.
func (m *mix) ended(j *mixJob) {
	j.ends++
	m.expect(j.ends == 1 && !j.running && j.into == nil && !j.refused, "%v may not end", j)
	m.expect(j.submitted() || m.opaque(j), "%v is a Do's, and ended elsewhere too", j)
}

// checkResult holds err, with which j has ended, to what became of j.
func (m *mix) checkResult(j *mixJob, err error) {
	var crash *pool.PanicError
	switch {
	case m.opaque(j):
	case err == nil:
		m.expect(j.succeeded, "%v did not succeed", j)
	case errors.As(err, &crash):
	case errors.Is(err, pool.ErrShed):
		m.expect(m.cfg.Shed && !j.final, "%v may not be shed", j)
	case errors.Is(err, pool.ErrExpired):
		m.expect(m.cfg.MaxAge > 0 && time.Since(j.firstDue) >= m.cfg.MaxAge && !j.final, "%v expired early", j)
	case errors.Is(err, ticker.ErrTooLarge):
		m.expect(slices.ContainsFunc(m.limiters, func(l *mixLimiter) bool { return l.cost([]*mixJob{j}) > l.burst }), "%v is not too large", j)
	case errors.Is(err, ticker.ErrUnavailable):
		m.expect(false, "%v did not wait for its quota", j)
	case m.closed:
	case errors.Is(err, errMixQuota):
		m.expect(j.counted+1 >= m.cfg.MaxAttempts, "%v had attempts left", j)
	default:
		m.expect(j.final && errors.Is(err, j.last), "%v ended with %v, after %v", j, err, j.last)
	}
}
