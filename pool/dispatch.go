package pool

import (
	"time"

	"github.com/drip/drip/internal/pace"
)

// A crew counts the workers.
type crew struct {
	size    int  // the most that may be busy
	alive   int  // goroutines; above size for a while after SetWorkers
	idle    int  // parked on turns, less any that has been sent one
	busy    int  // running a job or reporting it
	running int  // running a job
	called  bool // a worker has been sent a turn, or started, and has not yet looked for a job
}

// unlock acts on whatever has changed under the lock, and lets go of it.
func (p *Pool[T]) unlock() {
	if p.phase != finished {
		p.dispatch()
	}
	p.mu.Unlock()
}

// dispatch is the one place where a change of state wakes anybody.
//
// It calls one worker at a time, who calls the next on taking a job. So short
// jobs are run by the few workers that are awake, and cost no wake-up each.
func (p *Pool[T]) dispatch() {
	p.admitBlocked()
	switch c := &p.crew; {
	case p.leader.waiting:
		p.checkLeader()
	case !c.called && (p.mayStart() || c.alive > c.size && c.idle > 0):
		p.callWorker()
	}
	if at := p.waiting.nextEvent(); at != p.alarm.at {
		p.setAlarm(at)
	}
	if b := p.bottleneck(); b != p.stats.bottleneck {
		p.stats.turnTo(b, p.waiting.now())
	}
	if p.isIdle() {
		p.becameIdle()
	}
}

// mayStart reports whether some job lacks nothing but its quotas and the pool's permit.
func (p *Pool[T]) mayStart() bool {
	return !p.waiting.ready.Empty() && !p.paused && p.crew.busy < p.crew.size
}

func (p *Pool[T]) callWorker() {
	p.crew.called = true
	if p.crew.idle > 0 {
		p.crew.idle--
		p.turns <- struct{}{} // has room: only one call is out at a time
		return
	}
	p.crew.alive++
	p.goroutines.Add(1)
	go (&worker[T]{p: p, called: true}).work()
}

func (p *Pool[T]) becameIdle() {
	p.spare.trim()
	if p.idle != nil {
		close(p.idle)
		p.idle = nil
	}
	if p.phase != open {
		p.finish()
	}
}

// An alarm is the one timer that serves every delay, hold and key.
type alarm struct {
	timer *time.Timer
	at    time.Duration // pace.Never if it is not set
}

// setAlarm moves the alarm. While it is set or ringing it counts as one of p.goroutines.
func (p *Pool[T]) setAlarm(at time.Duration) {
	if p.alarm.timer != nil && p.alarm.timer.Stop() {
		p.goroutines.Done()
	}
	if p.alarm.at = at; at == pace.Never {
		return
	}
	p.goroutines.Add(1)
	if wait := at - p.waiting.now(); p.alarm.timer == nil {
		p.alarm.timer = time.AfterFunc(wait, p.ring)
	} else {
		p.alarm.timer.Reset(wait)
	}
}

func (p *Pool[T]) ring() {
	defer p.goroutines.Done()
	p.mu.Lock()
	defer p.unlock()
	p.setAlarm(pace.Never)
	p.waiting.advance()
}
