package pool

import "github.com/drip/drip/internal/invalid"

// Pause stops jobs from starting. Running ones go on, and new ones are still
// accepted. It has no effect once the pool is closed.
func (p *Pool[T]) Pause() { p.tweak(func() { p.jobs.Pause(true) }) }

// Resume undoes Pause. No more than the burst starts at once.
func (p *Pool[T]) Resume() { p.tweak(func() { p.jobs.Pause(false) }) }

// PauseKey is Pause for one key, which need not have any jobs yet. The key stays paused
// until ResumeKey, and Shutdown hands its jobs back. A pool without keys has one, named "".
func (p *Pool[T]) PauseKey(key string) { p.tweak(func() { p.jobs.PauseKey(key, true) }) }

// ResumeKey undoes PauseKey.
func (p *Pool[T]) ResumeKey(key string) { p.tweak(func() { p.jobs.PauseKey(key, false) }) }

// ResetKey ends key's hold, closes its breaker, and forgets what adapting has learned
// of it. Its pause and its own limit stay. With Keys.SharedServer, it resets all keys.
func (p *Pool[T]) ResetKey(key string) { p.tweak(func() { p.jobs.Reset(key) }) }

// RefreshKey asks Keys.Limit and Keys.Weight for key again, and applies the answers to
// the jobs that are already waiting. If the limit is invalid, it returns the error and the
// old one stands. Like SetLimit, it works until the pool has finished.
func (p *Pool[T]) RefreshKey(key string) (err error) {
	defer recoverInto(&err)
	plan, err := p.cfg.planOf(key)
	if err != nil {
		return err
	}
	return p.change(func() error {
		p.refreshes.Add(1)
		p.jobs.Replan(key, plan)
		return nil
	})
}

// SetLimit changes the limit, for jobs already waiting too. It takes either kind of
// bucket, or the zero Limit for none. No change grants a fresh burst: a larger one has to
// be earned. It works during Shutdown, and returns [ErrClosed] once no work is left after that.
func (p *Pool[T]) SetLimit(l Limit) error {
	if l != (Limit{}) {
		if err := l.check("Limit"); err != nil {
			return err
		}
	}
	if p.cfg.Limit.bounded() {
		if err := p.cfg.checkCeiling("Limit", l); err != nil {
			return err
		}
	}
	return p.change(func() error {
		replaced, err := p.permits.set(l)
		if err == nil {
			rate, burst := l.terms()
			p.jobs.SetRate(rate, burst, replaced)
		}
		return err
	})
}

// SetWorkers changes how many handlers may run at once. Going down interrupts
// none: no job starts until fewer than n are running. Like SetLimit, it works
// until the pool has finished.
func (p *Pool[T]) SetWorkers(n int) error {
	if err := invalid.Range("Workers", n, 1, maxWorkers); err != nil {
		return err
	}
	return p.change(func() error {
		p.jobs.SetWorkers(n)
		p.recheckNested()
		return nil
	})
}

// change calls f under the lock, unless the pool has finished.
func (p *Pool[T]) change(f func() error) error {
	p.lock()
	defer p.unlock()
	if p.phase == finished {
		return ErrClosed
	}
	return f()
}

// tweak is change for what cannot fail.
func (p *Pool[T]) tweak(f func()) {
	p.lock()
	defer p.unlock()
	f()
}
