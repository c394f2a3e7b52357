package pool_test

import (
	"context"
	"errors"
	"slices"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

// act makes one random call. The pool is at rest, so the model can be told first.
func (m *mix) act() {
	d := m.rng
	switch key := m.keys[d.IntN(len(m.keys))]; d.IntN(40) {
	case 0:
		m.setPaused(&m.paused, true, "the pool", m.p.Pause)
	case 1, 2, 3, 4:
		m.setPaused(&m.paused, false, "the pool", m.p.Resume)
	case 5:
		m.setPaused(&key.paused, true, key.name, func() { m.p.PauseKey(key.name) })
	case 6, 7, 8, 9:
		m.setPaused(&key.paused, false, key.name, func() { m.p.ResumeKey(key.name) })
	case 10:
		n := 1 + d.IntN(6)
		m.locked(func() {
			m.note("SetWorkers %d", n)
			m.workers, m.mostWorkers = n, max(m.mostWorkers, n)
		})
		require.NoError(m.t, m.p.SetWorkers(n))
	case 11:
		m.setLimit()
	case 12:
		m.replan(key)
	case 13, 14:
		n := 1 + d.IntN(4)
		removed := m.p.Remove(func(j *mixJob) bool { return j.id%n == 0 })
		m.locked(func() {
			m.note("Remove every %d: %v", n, removed)
			for _, j := range removed {
				m.ended(j)
			}
		})
	default:
		for range 1 + d.IntN(3) {
			m.offerInBackground()
		}
	}
}

func (m *mix) setPaused(flag *bool, paused bool, what string, call func()) {
	m.locked(func() {
		if *flag != paused {
			m.note("%s is paused: %v", what, paused)
		}
		*flag = paused
	})
	call()
}

func (m *mix) setLimit() {
	if m.bucket == nil {
		return
	}
	limit, b := m.drawLimit(m.leaky)
	m.locked(func() {
		m.note("SetLimit %v", limit)
		m.bucket.refill()
		m.bucket.rate, m.bucket.burst = b.rate, b.burst
		for _, key := range m.keys {
			key.active = time.Now()
		}
	})
	require.NoError(m.t, m.p.SetLimit(limit))
}

func (m *mix) replan(key *mixKey) {
	if key.most != nil {
		plan, b := m.drawLimit(m.rng.oneIn(2))
		m.locked(func() {
			m.note("RefreshKey %s: %v", key.name, plan)
			key.most.refill()
			key.least.refill()
			key.most.level += max(b.burst-key.most.burst, 0)
			if held := time.Until(key.held); held > 0 { // what a hold earns is settled when it begins
				key.most.level, key.least.level = b.burst, -b.rate*held.Seconds()
			}
			key.most.rate, key.most.burst, key.least.rate, key.least.burst = b.rate, b.burst, b.rate, b.burst
			key.plan, key.active = plan, time.Now()
		})
	}
	require.NoError(m.t, m.p.RefreshKey(key.name))
}

func (m *mix) offerInBackground() {
	d := m.rng.fork()
	m.callers.Go(func() { m.offer(context.Background(), d) })
	time.Sleep(m.rng.upTo(time.Microsecond))
	synctest.Wait()
}

// offer gives the pool a new job, in one of its ways, with a context that may end.
func (m *mix) offer(parent context.Context, d mixDice) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	switch patience := d.upTo(600 * time.Millisecond); {
	case d.oneIn(3):
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	case d.oneIn(2) || parent != context.Background(): // or a handler could wait for a job of a key that it blocks
		defer time.AfterFunc(patience, cancel).Stop()
	}
	how, at := d.IntN(7), time.Now().Add(d.upTo(time.Second)-100*time.Millisecond)
	var j *mixJob
	m.locked(func() {
		if j = m.newJob(d); how < 2 {
			j.ctx = ctx
		} else if how < 4 {
			j.firstDue, j.due = mixLater(j.due, at), mixLater(j.due, at)
		}
	})
	switch how {
	case 0, 1:
		m.do(ctx, j)
	case 2:
		m.submit(j, "SubmitAt", func() error { return m.p.SubmitAt(ctx, j, at) })
	case 3:
		m.submit(j, "TrySubmitAt", func() error { return m.p.TrySubmitAt(ctx, j, at) })
	case 4:
		m.submit(j, "TrySubmit", func() error { return m.p.TrySubmit(ctx, j) })
	default:
		m.submit(j, "Submit", func() error { return m.p.Submit(ctx, j) })
	}
}

// apart calls f on a goroutine of its own, since Merge may end the one that it runs on.
func (m *mix) apart(f func() error) error {
	result := make(chan error)
	go func() {
		err := error(&pool.PanicError{})
		defer func() { result <- err }()
		err = f()
	}()
	return <-result
}

func (m *mix) submit(j *mixJob, how string, call func() error) {
	var closed bool
	m.locked(func() {
		m.note("%s %v: priority %d, costs %v, due at %v", how, j, j.priority, j.costs, j.due.Sub(m.began))
		closed = m.closed
	})
	err := m.apart(call)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.note("%s %v returns %v", how, j, err)
	j.accepted, j.refused, j.answered = err == nil, err != nil, time.Now()
	m.expect(err == nil || j.runs+j.ends == 0 && j.into == nil, "%v was refused, and was taken", j)
	m.expect(err != nil || !closed, "a closed pool took %v", j)
	m.expect(m.closed || !errors.Is(err, pool.ErrClosed), "the pool is not closed")
}

func (m *mix) do(ctx context.Context, j *mixJob) {
	deadline, _ := ctx.Deadline()
	m.locked(func() {
		m.note("Do %v: priority %d, costs %v, until %v", j, j.priority, j.costs, max(deadline.Sub(m.began), 0))
	})
	out := -1
	err := m.apart(func() (err error) {
		if m.fn == nil {
			return m.p.Do(ctx, j)
		}
		out, err = m.fn.Call(ctx, j)
		return err
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	m.note("Do %v returns %v", j, err)
	j.answered = time.Now()
	root := j.root()
	switch {
	case m.opaque(j) || errors.Is(err, pool.ErrFull) || errors.Is(err, pool.ErrRemoved):
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
	case errors.Is(err, context.DeadlineExceeded):
		m.expect(!deadline.IsZero(), "%v has no deadline", j)
		opens := j.key.held
		for _, o := range m.jobs {
			if o == root || o.backingOff && o.key == j.key && o.name == j.name && j.name != "" {
				opens = mixLater(opens, o.due)
			}
		}
		m.expect(m.cfg.Breaker.Failures > 0 || len(m.limiters) > 0 || !opens.Before(deadline), "%v could have started in time", j)
	default:
		m.checkResult(root, err)
		m.expect(err != nil || m.fn == nil || out == root.id, "%v got the value of job %d", j, out)
	}
}

// end closes the pool in one of its ways, and waits until everything has ended.
func (m *mix) end() {
	switch d := m.rng; d.IntN(4) {
	case 0:
		m.setPaused(&m.paused, false, "the pool", m.p.Resume)
		for _, key := range m.keys {
			m.setPaused(&key.paused, false, key.name, func() { m.p.ResumeKey(key.name) })
		}
		err := m.p.WaitIdle(within(m.t, 24*time.Hour))
		m.locked(func() { m.expect(err == nil, "the pool never became idle") })
		m.wait(1)
		m.close("Stop", 0)
	case 1:
		m.close("Shutdown", 0)
	default:
		for range 1 + d.IntN(3) {
			m.close([]string{"Shutdown", "Shutdown", "Stop"}[d.IntN(3)], d.upTo(3*time.Second>>d.IntN(8)))
			m.offerInBackground()
			m.wait(d.upTo(100 * time.Millisecond))
		}
	}
	for range 10 {
		m.wait(m.rng.upTo(100 * time.Millisecond))
	}
	m.await("the pool", func() { <-m.p.Done() })
	m.await("a call", m.callers.Wait)
}

// close calls Shutdown or Stop in the background. A patience of zero has no end.
func (m *mix) close(how string, patience time.Duration) {
	ctx, end, began := context.Background(), m.p.Shutdown, time.Now()
	if patience > 0 {
		ctx = within(m.t, patience)
	}
	m.locked(func() {
		m.note("%s within %v", how, patience)
		if m.closed, m.paused = true, false; how == "Stop" {
			m.stopped, end = true, m.p.Stop
		}
		for _, key := range m.keys {
			key.paused = false
		}
	})
	m.callers.Go(func() {
		left, err := end(ctx)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.note("%s returns %v, %v", how, left, err)
		m.stopped = true
		m.expect(patience == 0 || time.Since(began) <= patience, "%s returned late", how)
		m.expect(how == "Stop" || (err != nil || len(left) == 0) && (err == nil || patience > 0), "Shutdown's error is wrong")
		m.expect(m.cfg.Coalesce.ID != nil || slices.IsSortedFunc(left, func(a, b *mixJob) int { return a.offered.Compare(b.offered) }), "out of order")
		for _, j := range left {
			m.expect(!j.final || m.opaque(j), "%v had finished", j)
			m.ended(j)
			j.handedBack = true
		}
	})
	synctest.Wait()
}
