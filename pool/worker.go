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
	stopped bool
	origin  origin

	attempt[T]
}

// An attempt is the jobs that a worker is running, and how that went.
type attempt[T any] struct {
	sched.Attempt
	progress atomic.Int32
	jobs     []*job[T]
	results  []result // one for each job
	began    time.Duration
	callers  []context.Context // if the attempt is to end when all of these have
	holder   *deadlock.Holder  // made when its handler first has to wait for a pool

	err       error // the handler's
	ran       bool  // it is not one that the worker has yet to pick up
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
	number  int   // of the attempt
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
	if w.ran {
		p.release(w)
	}
	for len(w.jobs) == 0 {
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
	submitted := false
	for _, place := range w.Jobs {
		j := jobAt[T](place)
		w.jobs, w.results = append(w.jobs, j), append(w.results, result{number: j.Attempts()})
		submitted = submitted || j.submitted
	}
	for i := 0; i < len(w.jobs) && !submitted; i++ {
		for c := w.jobs[i].callers; c != nil && c.ctx != nil; c = c.next {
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
		switch r, o := &w.results[i], &w.Outcomes[i]; {
		case late:
			if r.err == nil {
				p.journal.delete(j.record)
			}
			p.free(j)
		case o.Retry && !j.abandoned():
			p.retry(j, r, o.Delay)
		default:
			p.jobs.End(&j.Job)
			j.err = r.err
			if o.GaveUp {
				p.counters.expired++
			}
			p.account(j, ran)
			p.forget(j)
		}
	}
	w.jobs, w.results, w.callers = w.jobs[:0], w.results[:0], w.callers[:0]
	w.holder, w.err, w.ran, w.concluded, w.drawn = nil, nil, false, false, backoffDraw{}
}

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
	if p.jobs.Retry(&j.Job, delay, r.costs) {
		p.enqueued(j)
	}
}
