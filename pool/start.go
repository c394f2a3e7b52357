package pool

import "time"

// permitLife is how long a permit is kept whose job went just as it came. It is short,
// so that the start which it pays for is not bunched with the next.
const permitLife = 500 * time.Microsecond

// mayStart reports whether an attempt could start, given the pool's permit.
func (p *Pool[T]) mayStart() bool { return !p.paused && p.crew.hasRoom() && p.jobs.Next() != nil }

// takePermit takes the pool's permit if that needs no waiting, and nobody is waiting for it.
func (p *Pool[T]) takePermit() bool {
	wait := &p.permitWait
	if kept := wait.keptUntil; kept != 0 {
		if wait.keptUntil = 0; p.clock.Now() <= kept {
			return true
		}
	}
	return !wait.waiting && (p.permits.limit.kind == noBucket || p.permits.try())
}

// dropAbandoned withdraws the job that is next if nobody wants it, and reports whether it did.
func (p *Pool[T]) dropAbandoned() bool {
	j := jobAt[T](p.jobs.Next())
	if !j.abandoned() {
		return false
	}
	p.withdraw(j, abandoned)
	return true
}

// start gives w the attempt that is next, for which the pool's permit has been taken.
func (p *Pool[T]) start(w *worker[T]) {
	p.jobs.Start(&w.Attempt)
	p.begin(w)
}

// begin makes w busy with the attempt that the schedule has filled in.
func (p *Pool[T]) begin(w *worker[T]) {
	p.crew.busy++
	w.progress, w.began = assigned, p.jobs.Now()
	submitted := false
	for _, place := range w.Jobs {
		j := jobAt[T](place)
		w.jobs, submitted = append(w.jobs, j), submitted || j.submitted
	}
	for i := 0; i < len(w.jobs) && !submitted; i++ {
		for c := w.jobs[i].callers; c != nil && c.ctx != nil; c = c.next {
			w.callers = append(w.callers, c.ctx)
		}
	}
}

// handOut starts the attempt that is next on an idle worker, if that can be done at
// once, without waiting for a worker to come and look. It reports whether a job has left.
func (p *Pool[T]) handOut() bool {
	if !p.mayStart() || p.jobs.Undecided() {
		return false
	}
	if p.dropAbandoned() {
		return true
	}
	if !p.takePermit() {
		return false
	}
	p.startOnIdleWorker()
	return true
}

func (p *Pool[T]) startOnIdleWorker() {
	w := p.crew.pick()
	p.start(w)
	p.crew.wake(w)
}

// accept admits j, if there is room or it can start at once and so needs none.
func (p *Pool[T]) accept(j *job[T]) bool {
	hasRoom := p.jobs.HasRoom(&j.Job)
	if !hasRoom && (p.paused || !p.crew.hasRoom() || !p.jobs.NeedsNoRoom(&j.Job) || !p.takePermit()) {
		return false
	}
	p.tally.accepted++
	answer(j, nil)
	p.jobs.Add(&j.Job)
	if !hasRoom && p.mayStart() {
		p.startOnIdleWorker()
	}
	return true
}

// admitBlocked gives whatever room there is to the submitters who wait for it.
func (p *Pool[T]) admitBlocked() {
	for {
		p.finishDropped()
		if j := jobAt[T](p.jobs.FirstBlocked()); j == nil || !p.accept(j) {
			return
		}
	}
}
