package pool

import (
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/internal/sched"
)

// settle ends w's attempt under the lock: each job goes back to wait, or is finished.
func (p *Pool[T]) settle(w *worker[T]) {
	w.progress = settled
	if w.holder != nil {
		w.holder.Release()
	}
	o := w.outcome
	if !o.Served || o.Hold > 0 {
		p.tick()
		if w.unpaid() || p.phase == cutOff || w.abandoned() { // which says nothing of the far side
			o = sched.Outcome{Throttled: o.Throttled && !w.unpaid(), Hold: o.Hold}
		}
	}
	p.jobs.Conclude(&w.Attempt, o)
	for _, j := range w.jobs {
		if j.retry && p.retry(j) {
			continue
		}
		p.jobs.End(&j.Job)
		if p.finish(j, ran) {
			w.ended = append(w.ended, j)
		}
	}
}

// abandoned reports whether every caller of the attempt has given up.
func (a *attempt[T]) abandoned() bool {
	for _, j := range a.jobs {
		if !j.abandoned() {
			return false
		}
	}
	return true
}

// retry sends j back to wait, unless the pool is stopping or nobody wants it. A job
// that was requeued has not had its attempt, so a stopping pool hands it back.
func (p *Pool[T]) retry(j *job[T]) bool {
	if j.abandoned() || p.phase >= cutOff || p.phase == stopped && j.requeue == nil {
		return false
	}
	at := pace.Add(p.tick(), j.backoff)
	if p.absorbTwin(j); !j.retry {
		return false
	}
	if j.requeue != nil {
		j.err = j.requeue.err // without the mark, in case it ends up inside the job's result
	}
	if p.jobs.Retry(&j.Job, at, j.requeue == nil) {
		p.tally.retried++
		if j.abandoned() { // while a Merge ran
			p.withdraw(j, abandoned)
		}
	}
	return true
}

// report gives the attempt's final results to OnDone. If there can be none, it leaves
// the attempt for take to settle, which saves a turn of the lock.
func (p *Pool[T]) report(w *worker[T]) {
	if w.step = taking; !p.reports(w.err) && p.cfg.OnAttempt == nil && w.Bill == nil {
		return
	}
	p.lock()
	p.settle(w)
	p.dispatch()
	p.mu.Unlock()
	each(w.ended, p.tellOf)
}

func (p *Pool[T]) tellOf(j *job[T]) { p.tell(j.value, j.err) }

// release frees w for another attempt.
func (p *Pool[T]) release(w *worker[T]) {
	if w.progress != settled {
		p.settle(w)
	}
	for _, j := range w.ended {
		p.free(j)
	}
	p.crew.busy--
	w.reset()
}
