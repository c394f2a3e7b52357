package pool

import (
	"context"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
)

// Pause stops jobs from starting. Running ones go on, and new ones are still
// accepted. It has no effect once the pool is closed.
func (p *Pool[T]) Pause() { p.setPaused(true) }

// Resume undoes Pause. No more than the burst starts at once.
func (p *Pool[T]) Resume() { p.setPaused(false) }

func (p *Pool[T]) setPaused(paused bool) {
	p.lock()
	defer p.mu.Unlock()
	if p.paused = paused && p.phase == open; p.paused {
		for _, cancel := range p.payments {
			cancel(errRecalled)
		}
	}
	p.dispatch()
}

// PauseKey is Pause for one key, which need not have any jobs yet. The key stays
// paused until ResumeKey, or until the pool is closed. Its jobs still take room, so
// set Keys.Capacity to keep them from filling the pool. A pool without keys has one, named "".
func (p *Pool[T]) PauseKey(key string) { p.setKeyPaused(key, true) }

// ResumeKey undoes PauseKey.
func (p *Pool[T]) ResumeKey(key string) { p.setKeyPaused(key, false) }

func (p *Pool[T]) setKeyPaused(key string, paused bool) {
	p.lock()
	defer p.mu.Unlock()
	if p.phase == open {
		p.jobs.Pause(key, paused)
	}
	p.dispatch()
}

// RefreshKey asks Keys.Limit for key's limit again, and applies it to the jobs that
// are already waiting. If the answer is invalid, it returns the error and the old limit
// stands. Like SetLimit, it works until the pool has finished.
func (p *Pool[T]) RefreshKey(key string) (err error) {
	if p.cfg.Keys.Limit == nil {
		return p.change(func() error { return nil })
	}
	defer recoverInto(&err)
	plan, err := p.cfg.planOf(key)
	if err != nil {
		return err
	}
	return p.change(func() error {
		p.jobs.Replan(key, plan)
		return nil
	})
}

// SetLimit changes the rate and burst, for jobs already waiting too. The kind of
// bucket cannot change, so a pool that may need a limit later starts with one at
// ticker.Unlimited(). A larger burst has to be earned. It works during Shutdown,
// and returns [ErrClosed] once no work is left after that.
func (p *Pool[T]) SetLimit(l Limit) error {
	err := l.check("Limit")
	if err == nil && p.cfg.Limit.bounded() {
		err = p.cfg.checkCeiling("Limit", l)
	}
	if err != nil {
		return err
	}
	return p.change(func() error {
		if err := p.permits.set(l); err != nil {
			return err
		}
		p.jobs.SetRate(pace.Rate(l.rate))
		return nil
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
		p.crew.size = n
		p.jobs.SetWorkers(n)
		return nil
	})
}

// change calls f under the lock, unless the pool has finished.
func (p *Pool[T]) change(f func() error) error {
	p.lock()
	defer p.mu.Unlock()
	if p.phase == finished {
		return ErrClosed
	}
	defer p.dispatch()
	return f()
}

// WaitIdle waits until no job is waiting, delayed, running or being reported, or
// until ctx ends. The pool stays open.
func (p *Pool[T]) WaitIdle(ctx context.Context) error {
	p.mu.Lock()
	if p.isIdle() {
		p.mu.Unlock()
		return nil
	}
	if p.idle == nil {
		p.idle = make(chan struct{})
	}
	idle := p.idle
	p.mu.Unlock()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
