package pool

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/drip/drip/internal/deadlock"
	"github.com/drip/drip/internal/sched"
)

// A worker is a goroutine that runs attempts, one at a time. It ends when it has been
// idle for a while, or the pool has finished.
type worker[T any] struct {
	wake    chan struct{} // nil until it has a goroutine
	called  bool          // it answers for workers.called
	busy    bool          // it has been given an attempt
	stopped bool
	origin  origin

	attempt[T]
}

// An attempt is the jobs that a worker is running, and how that went.
type attempt[T any] struct {
	sched.Attempt
	progress atomic.Int32
	jobs     []*job[T] // filled in when the worker picks it up
	results  []result  // one for each job, as with Outcomes; or none, if they all succeeded
	began    time.Duration
	callers  []context.Context // if the attempt is to end when all of these have
	holder   *deadlock.Holder  // made when its handler first has to wait for a pool

	err       error // the handler's
	concluded bool
	drawn     backoffDraw
}

// A backoffDraw is the default backoff, as it was drawn for so many setbacks.
type backoffDraw struct {
	setbacks int
	delay    time.Duration
}

// A result is what the pool has to know of one job's attempt, besides its sched.Outcome.
type result struct {
	number  int   // of the attempt, which Conclude may take back
	err     error // what the job ends with, if it does
	cause   error // what the job keeps if it is retried: err, less any Requeue
	closing bool  // err matches ErrClosed
	costs   []int // of its next attempt
}

// The progress of an attempt. Its worker and a Shutdown that has run out of time race to move it on from handling.
const (
	returned int32 = iota // the result is the worker's to report
	handling
	seized // its jobs have been handed back, and the result comes too late
)

func (p *Pool[T]) startWorker(w *worker[T]) {
	w.origin = origin{pool: p.done, parent: p.parent, holder: func(c *attemptContext) *deadlock.Holder { return p.holderOf(w, c) }}
	p.goroutines.Add(1)
	go p.work(w)
}

// work is w's goroutine. If one of the user's functions calls Goexit, the attempt is seen
// through by deferred calls, and another goroutine takes over.
func (p *Pool[T]) work(w *worker[T]) {
	over := false
	defer func() {
		if over {
			p.goroutines.Done()
		} else {
			go p.work(w)
		}
	}()
	for p.take(w) {
		p.run(w)
	}
	over = true
}

// take lets go of w's last attempt, and waits until it has another. It reports false if w is to end.
func (p *Pool[T]) take(w *worker[T]) bool {
	p.lock()
	defer p.unlock()
	if len(w.jobs) > 0 {
		p.release(w)
	}
	for !w.busy {
		if w.called {
			w.called, p.workers.called = false, false
		}
		if w.stopped || p.phase == finished {
			return false
		}
		switch j, free := p.next(); {
		case j != nil && (free || p.takePermit()):
			p.start(w, j)
		case j != nil && !p.permits.waiting:
			p.startWithNextPermit(w)
		default:
			w.wipe()
			p.workers.rest(w)
			p.unlock()
			<-w.wake
			p.lock()
		}
	}
	return true
}

func (p *Pool[T]) takePermit() bool { return p.permits.try(p.jobs) }

// startWithNextPermit waits for the pool's permit, and starts whichever attempt is best when it comes.
func (p *Pool[T]) startWithNextPermit(w *worker[T]) {
	wait := p.permits.beginWait()
	p.unlock()
	got := wait.permit()
	p.lock()
	if p.permits.endWait(got, p.jobs.Now()) {
		if j, free := p.next(); j != nil && (free || p.takePermit()) {
			p.start(w, j)
		}
	}
}

// start gives w the attempt whose first job next has just returned.
func (p *Pool[T]) start(w *worker[T], first *job[T]) {
	p.jobs.Start(&first.Job, &w.Attempt)
	w.began = p.jobs.Now()
	w.progress.Store(handling)
	w.busy = true
	if first.submitted {
		return
	}
	for _, place := range w.Jobs {
		j := jobAt[T](place)
		if j.submitted {
			w.callers = w.callers[:0]
			return
		}
		for c := j.callers; c != nil && c.ctx != nil; c = c.next {
			w.callers = append(w.callers, c.ctx)
		}
	}
}

// handOut starts the attempt that is next on an idle worker, if that can be done at
// once, without waiting for a worker to come and look. It reports whether it did.
func (p *Pool[T]) handOut() bool {
	j, free := p.next()
	if j == nil || !free && !p.takePermit() {
		return false
	}
	w := p.workers.pick()
	p.start(w, j)
	p.workers.wake(w)
	return true
}

// release ends w's attempt: each job goes back to wait, or is finished.
func (p *Pool[T]) release(w *worker[T]) {
	if w.holder != nil {
		w.holder.Release()
	}
	late := w.progress.Load() == seized
	if !w.concluded && !late {
		p.conclude(w)
	}
	p.jobs.Finish(&w.Attempt)
	for i, j := range w.jobs {
		switch {
		case late:
			if w.errOf(i) == nil {
				p.journal.delete(j.record)
			}
			p.free(j)
		case w.retries(i) && !j.abandoned():
			p.retry(j, &w.results[i], w.Outcomes[i].Delay)
		default:
			p.jobs.End(&j.Job)
			if j.err = w.errOf(i); j.err != nil && w.Outcomes[i].GaveUp {
				p.counters.expired++
			}
			p.account(j, ran)
			p.forget(j)
		}
	}
	w.jobs, w.results, w.Outcomes, w.callers = w.jobs[:0], w.results[:0], w.Outcomes[:0], w.callers[:0]
	w.holder, w.err, w.busy, w.concluded, w.drawn = nil, nil, false, false, backoffDraw{}
}

// itemize gives each job a result and an outcome of its own, which start as a success.
func (a *attempt[T]) itemize() {
	for _, j := range a.jobs[len(a.results):] {
		a.results, a.Outcomes = append(a.results, result{number: j.Attempts()}), append(a.Outcomes, sched.Outcome{Result: sched.Succeeded})
	}
}

func (a *attempt[T]) errOf(i int) error {
	if len(a.results) == 0 {
		return nil
	}
	return a.results[i].err
}

func (a *attempt[T]) retries(i int) bool { return len(a.Outcomes) > 0 && a.Outcomes[i].Retry }

// wipe lets go of what past attempts have left in a's memory, so that an idle worker keeps nothing alive.
func (a *attempt[T]) wipe() {
	clear(a.results[:cap(a.results)])
	clear(a.callers[:cap(a.callers)])
	clear(a.Outcomes[:cap(a.Outcomes)])
	clear(a.Grants[:cap(a.Grants)])
}

// retry sends j back to wait. If a duplicate has arrived meanwhile, the two merge first.
func (p *Pool[T]) retry(j *job[T], r *result, delay time.Duration) {
	j.err, j.retrying = r.cause, true
	p.counters.retrying++
	if p.jobs.Retry(&j.Job, delay, r.costs) {
		p.enqueued(j)
	}
}
