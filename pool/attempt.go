package pool

import (
	"context"
	"errors"
	"fmt"

	"github.com/drip/drip/internal/credit"
	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/internal/sched"
)

// unpaid reports whether a's quotas could not be paid, so that its handler is not called.
func (a *attempt[T]) unpaid() bool { return a.Bill != nil && a.Bill.Err != nil }

// run calls the handler.
func (p *Pool[T]) run(w *worker[T]) {
	if w.unpaid() {
		w.err = w.Bill.Err
		return
	}
	guard(func() { w.err = p.callHandler(w) }, func(crash *PanicError) { w.err = crash })
}

// callHandler gives the handler the context that its jobs call for.
func (p *Pool[T]) callHandler(w *worker[T]) error {
	oldest, number := w.Jobs[0], 0
	for _, j := range w.Jobs {
		if number = max(number, j.Attempts()); j.Seq() < oldest.Seq() {
			oldest = j
		}
	}
	values := oldest.Value.values
	if values == nil && number == 1 && len(w.callers) == 0 && p.cfg.Timeout == 0 {
		return p.handle(w.plain, w.Jobs)
	}

	c := &attemptContext{Context: p.ctx, values: values, origin: &w.origin, number: number}
	if len(w.callers) > 0 {
		var cancel context.CancelCauseFunc
		if c.called = len(w.callers) == 1 && len(w.Jobs) == 1; c.called { // so the handler sees its deadline
			c.Context, cancel = context.WithCancelCause(w.callers[0])
			c.values = nil
			defer context.AfterFunc(p.ctx, func() { cancel(ErrClosed) })()
		} else {
			c.Context, cancel = context.WithCancelCause(p.ctx)
			defer whileAnyLasts(w.callers, cancel)()
		}
		defer cancel(nil)
	}
	if p.cfg.Timeout > 0 {
		var cancel context.CancelFunc
		c.Context, cancel = context.WithTimeout(c.Context, p.cfg.Timeout)
		defer cancel()
		defer func() { w.outcome.TimedOut = c.Err() == context.DeadlineExceeded }() //nolint:errorlint // Err returns this very value
	}
	if values != nil {
		c.descend(values)
		defer c.end()
	}
	return p.handle(c, w.Jobs)
}

// judge gives each job its own result and decides on its retry, and tells Used and OnAttempt.
func (p *Pool[T]) judge(w *worker[T]) {
	if p.cfg.OnAttempt != nil && !w.unpaid() {
		w.took = p.clock.Now() - w.began
	}
	for _, j := range w.Jobs {
		j.Value.err, j.Value.retry = w.err, false
	}
	w.outcome.Served = w.err == nil
	if w.err == nil && w.Bill == nil && p.cfg.OnAttempt == nil {
		return
	}
	var whole verdict // the marks that apply to every job that failed
	inTurn(
		func() { guard(func() { whole = w.split() }, w.failAll) },
		func() { p.settleCharges(w) },
		func() {
			each(w.Jobs, func(j *job[T]) {
				guard(func() { p.judgeJob(w, j, whole) }, func(crash *PanicError) { j.Value.fail(crash) })
			})
		},
	)
}

// split hands out the results in a PerJob, and returns the marks on the handler's error as a whole.
func (a *attempt[T]) split() (whole verdict) {
	if a.err == nil {
		return whole
	}
	var perJob *perJobError
	if whole.read(a.err); whole.crashed || !errors.As(a.err, &perJob) {
		return whole
	}
	a.outcome.Throttled, a.outcome.Hold = whole.throttled, whole.hold
	for i, j := range a.Jobs {
		if len(perJob.errs) == len(a.Jobs) {
			j.Value.err = perJob.errs[i]
		} else {
			got, want := fmt.Sprintf("%d results", len(perJob.errs)), fmt.Sprintf("%d, one for each job of the batch", len(a.Jobs))
			j.Value.err = Permanent(invalid.Value("PerJob", got, want))
		}
	}
	return whole
}

func (a *attempt[T]) failAll(crash *PanicError) {
	for _, j := range a.Jobs {
		j.Value.fail(crash)
	}
}

// judgeJob adds what j's result says to the attempt's outcome, and decides whether j runs again.
func (p *Pool[T]) judgeJob(w *worker[T], j *job[T], v verdict) {
	r, o := &j.Value, &w.outcome
	if r.err == nil {
		o.Served = true
	} else {
		if v.requeue != nil { // around a PerJob, where the cause is the job's own error
			v.requeue = &requeueError{r.err, v.requeue.wait}
		}
		v.read(r.err)
		o.Throttled, o.Hold = o.Throttled || v.throttled, max(o.Hold, v.hold)
		o.Failed, o.TimedOut = o.Failed || v.suggestsOutage(), o.TimedOut || v.timedOut
	}
	if p.cfg.OnAttempt != nil {
		p.cfg.OnAttempt(r.value, Attempt{N: j.Attempts(), Waited: w.began - j.Due(), Took: w.took, Err: r.err})
	}
	switch {
	case r.err == nil || v.final():
		return
	case v.requeue != nil:
		r.backoff = v.requeue.wait
	case j.Attempts() >= p.cfg.MaxAttempts:
		return
	case p.cfg.Backoff != nil:
		r.backoff = p.cfg.Backoff(r.value, j.Attempts(), r.err)
	default:
		r.backoff = pace.Backoff(j.Attempts())
	}
	r.retry, r.requeue = true, v.requeue
}

// settleCharges asks Used what the attempt cost, for each quota that has it.
func (p *Pool[T]) settleCharges(w *worker[T]) {
	if w.Bill == nil || w.unpaid() {
		return
	}
	each(p.cfg.settling, func(quota int) {
		used, row := 0, 0
		defer func() { p.settleCharge(quota, w.Jobs[0].Key(), w.Bill.Claims[quota], used) }()
		each(w.Jobs, func(j *job[T]) {
			cost := w.Bill.Costs[row][quota]
			row++
			defer func() { used = credit.Sum(used, cost) }()
			guard(func() {
				if n := p.cfg.Quotas[quota].Used(j.Value.value, j.Value.err); n >= 0 {
					cost = n
				}
			}, func(crash *PanicError) { j.Value.fail(crash) })
		})
	})
}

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
	for _, j := range w.Jobs {
		if j.Value.retry && p.retry(j) {
			continue
		}
		p.jobs.End(j)
		if p.finish(j, ran) {
			w.ended = append(w.ended, j)
		}
	}
}

// abandoned reports whether every caller of the attempt has given up.
func (a *attempt[T]) abandoned() bool {
	for _, j := range a.Jobs {
		if !j.Value.abandoned() {
			return false
		}
	}
	return true
}

// retry sends j back to wait, unless the pool is stopping or nobody wants it. A job
// that was requeued has not had its attempt, so a stopping pool hands it back.
func (p *Pool[T]) retry(j *job[T]) bool {
	r := &j.Value
	if r.abandoned() || p.phase >= cutOff || p.phase == stopped && r.requeue == nil {
		return false
	}
	at := pace.Add(p.tick(), r.backoff)
	if p.absorbTwin(j); !r.retry {
		return false
	}
	if r.requeue != nil {
		r.err = r.requeue.err // without the mark, in case it ends up inside the job's result
	}
	if p.jobs.Retry(j, at, r.requeue == nil) {
		p.tally.retried++
		if r.abandoned() { // while a Merge ran
			p.withdraw(j, abandoned)
		}
	}
	return true
}

// report gives the attempt's final results to OnDone. If there can be none, it leaves
// the attempt for take to settle, which saves a turn of the lock.
func (p *Pool[T]) report(w *worker[T]) {
	if !p.reports(w.err) && p.cfg.OnAttempt == nil && w.Bill == nil {
		return
	}
	p.lock()
	p.settle(w)
	p.dispatch()
	p.mu.Unlock()
	each(w.ended, p.tellOf)
}

func (p *Pool[T]) tellOf(j *job[T]) { p.tell(j.Value.value, j.Value.err) }

// release frees w for another attempt.
func (p *Pool[T]) release(w *worker[T]) {
	if w.progress != settled {
		p.settle(w)
	}
	for _, j := range w.ended {
		p.jobs.Free(j)
	}
	p.crew.busy--
	w.reset()
}
