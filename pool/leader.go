package pool

import (
	"context"

	"github.com/drip/drip/internal/pace"
)

// The leader is the one free worker that waits for a quota or a permit. While
// it does, no other starts a job, and the job stays in the schedule. So a permit
// goes to whichever job is best when it comes, and is never held in reserve.
type leader[T any] struct {
	waiting  bool
	job      jobRef[T]          // what was next when the wait began
	permits  <-chan struct{}    // the channel waited on, if the wait is for a permit
	cancel   context.CancelFunc // ends the wait, if it is for a quota
	recalled bool               // cancel has been called, so the quota's error is not the job's
}

// checkLeader recalls the leader if what it waits for is no longer wanted.
func (p *Pool[T]) checkLeader() {
	l := &p.leader
	moot := !p.mayStart() || len(p.cfg.Quotas) > 0 && p.waiting.next() != l.job.waiting()
	switch {
	case l.cancel != nil && moot:
		l.recalled = true
		l.cancel()
	case l.cancel == nil && (moot || l.permits != p.permits.c):
		pace.Signal(p.recall)
	}
}

// choose returns the job that is next to start, or nil.
func (p *Pool[T]) choose() *job[T] {
	p.waiting.advance()
	for p.mayStart() {
		j := p.waiting.next()
		if !j.abandoned() {
			return j
		}
		p.withdraw(j, nil)
	}
	return nil
}

// lead takes j, which is next, one step toward its start, and may let go of the
// lock to do so.
func (w *worker[T]) lead(j *job[T]) {
	switch p := w.p; {
	case p.owes(j):
		w.beginPayment(j)
	case p.permits.try():
		w.start(j)
	default:
		w.awaitPermit(j)
	}
}

func (p *Pool[T]) owes(j *job[T]) bool { return int(j.paid) < len(p.cfg.Quotas) }

func (w *worker[T]) awaitPermit(j *job[T]) {
	p := w.p
	chosen, permits := j.ref(), p.permits.c
	p.leader = leader[T]{waiting: true, job: chosen, permits: permits}
	p.unlock()
	var got bool
	select {
	case _, got = <-permits:
	case <-p.recall:
	}
	p.mu.Lock()
	p.leader = leader[T]{}
	pace.Signalled(p.recall)
	if !got {
		return
	}
	p.permits.taken()
	if j = p.choose(); j != nil && p.owes(j) {
		// j came to the front just as the permit did. Keeping the permit while j
		// pays would bunch the starts, so it goes to the job that has paid.
		if j = chosen.waiting(); j != nil && (j.abandoned() || !p.waiting.mayStart(j)) {
			j = nil
		}
	}
	if j != nil {
		w.start(j)
	}
}
