package pool

import (
	"errors"
	"slices"

	"github.com/drip/drip/internal/credit"
	"github.com/drip/drip/internal/pace"
)

// judge gives each job its own result and decides on its retry, and tells Used and OnAttempt.
func (p *Pool[T]) judge(w *worker[T]) {
	w.step, w.outcome.Served = judging, w.err == nil
	for _, j := range w.jobs {
		j.err, j.retry = w.err, false
	}
	if w.err != nil || w.Bill != nil || p.cfg.OnAttempt != nil {
		p.judgeEach(w)
	}
}

func (p *Pool[T]) judgeEach(w *worker[T]) {
	if p.cfg.OnAttempt != nil && !w.unpaid() {
		w.took = p.clock.Now() - w.began
	}
	var whole verdict // the marks that apply to every job that failed
	inTurn(
		func() { guard(func() { whole = w.split() }, w.failAll) },
		func() { p.holdAtOnce(w) },
		func() { p.settleCharges(w) },
		func() {
			each(w.jobs, func(j *job[T]) {
				guard(func() { p.judgeJob(w, j, whole) }, func(crash *PanicError) { j.fail(crash) })
			})
		},
	)
}

// split hands out the results in a PerJob, finds the longest hold that any asks for,
// and returns the marks on the handler's error as a whole.
func (a *attempt[T]) split() (whole verdict) {
	if a.err == nil {
		return whole
	}
	whole.read(a.err)
	all := whole
	var perJob *perJobError
	if !whole.crashed && errors.As(a.err, &perJob) {
		for i, j := range a.jobs {
			j.err = perJob.resultOf(i, len(a.jobs))
			all.read(j.err)
		}
	}
	a.outcome.Throttled, a.outcome.Hold = all.throttled, all.hold
	return whole
}

// holdAtOnce imposes the attempt's hold before the user's functions are called. They may
// be slow, and a refund from Used could start another job straight into the refusal.
func (p *Pool[T]) holdAtOnce(w *worker[T]) {
	if w.outcome.Hold == 0 || p.cfg.OnAttempt == nil && p.cfg.Backoff == nil && len(p.cfg.settling) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tick()
	p.jobs.Hold(&w.Attempt, w.outcome.Hold)
	w.outcome.Hold = 0
	p.dispatch()
}

func (a *attempt[T]) failAll(crash *PanicError) {
	for _, j := range a.jobs {
		j.fail(crash)
	}
}

// judgeJob adds what j's result says to the attempt's outcome, and decides whether j runs again.
func (p *Pool[T]) judgeJob(w *worker[T], j *job[T], v verdict) {
	o := &w.outcome
	if j.err == nil {
		o.Served = true
	} else {
		if v.requeue != nil { // around a PerJob, where the cause is the job's own error
			v.requeue = &requeueError{j.err, v.requeue.wait}
		}
		v.read(j.err)
		o.Failed, o.TimedOut = o.Failed || v.suggestsOutage(), o.TimedOut || v.timedOut
	}
	if p.cfg.OnAttempt != nil {
		p.cfg.OnAttempt(j.value, Attempt{N: j.Attempts(), Waited: w.began - j.Due(), Took: w.took, Err: j.err})
	}
	switch {
	case j.err == nil || v.final():
		return
	case v.requeue != nil:
		j.backoff = v.requeue.wait
	case j.Attempts() >= p.cfg.MaxAttempts:
		return
	case p.cfg.Backoff != nil:
		j.backoff = p.cfg.Backoff(j.value, j.Attempts(), j.err)
	default:
		j.backoff = pace.Backoff(j.Attempts())
	}
	j.retry, j.requeue = true, v.requeue
}

// settleCharges asks Used what the attempt cost, for each quota that has it.
func (p *Pool[T]) settleCharges(w *worker[T]) {
	if len(p.cfg.settling) == 0 || w.unpaid() {
		return
	}
	w.Bill.Used = slices.Repeat([]int{-1}, len(p.cfg.Quotas))
	each(p.cfg.settling, func(quota int) {
		used, row := 0, 0
		defer func() {
			w.Bill.Used[quota] = used
			p.settleCharge(quota, w.jobs[0].Key(), w.Bill.Claims[quota], used)
		}()
		each(w.jobs, func(j *job[T]) {
			cost := w.Bill.Costs[row][quota]
			row++
			defer func() { used = credit.Sum(used, cost) }()
			guard(func() {
				if n := p.cfg.Quotas[quota].Used(j.value, j.err); n >= 0 {
					cost = n
				}
			}, func(crash *PanicError) { j.fail(crash) })
		})
	})
}
