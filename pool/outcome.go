package pool

import (
	"errors"
	"log/slog"
	"time"

	"github.com/drip/drip/internal/pace"
)

// A verdict is what a failed attempt calls for.
type verdict struct {
	retry   bool
	backoff time.Duration
	hold    time.Duration // of the job's lane
}

// judge reads w's error. If it does not return, the verdict is not to retry.
func (w *worker[T]) judge() {
	var (
		cfg, j    = &w.p.cfg, w.job
		throttled *ThrottledError
		permanent *permanentError
		crash     *PanicError
	)
	if errors.As(w.err, &throttled) {
		w.verdict.hold = throttled.Wait
	}
	if j.attempts >= cfg.MaxAttempts || errors.As(w.err, &permanent) || errors.As(w.err, &crash) {
		return
	}
	if cfg.Backoff != nil {
		w.verdict.backoff = cfg.Backoff(j.value, j.attempts, w.err)
	} else {
		w.verdict.backoff = pace.Backoff(j.attempts)
	}
	w.verdict.retry = true
}

// settle ends w's attempt: the job goes back to wait, or its result goes out.
func (w *worker[T]) settle() {
	p, j, l := w.p, w.job, w.job.lane
	p.crew.running--
	if w.verdict.hold > 0 {
		p.hold(l, w.verdict.hold)
	}
	l.running--
	if w.verdict.retry && p.phase < stopped && !j.abandoned() {
		p.retry(j, w.verdict.backoff)
		w.release()
		return
	}
	p.waiting.place(l)
	if w.err == nil {
		p.stats.succeeded++
	} else {
		p.stats.failed++
	}
	switch {
	case j.caller != nil:
		j.caller.result <- w.err
		w.release()
	case p.cfg.OnDone != nil || w.err != nil:
		w.step, w.job, w.value = reporting, nil, j.value
	default:
		w.release()
	}
	p.spare.put(j)
}

func (p *Pool[T]) retry(j *job[T], backoff time.Duration) {
	at := pace.Add(p.waiting.now(), backoff)
	j.lane.size++
	p.waiting.add(j, at)
	if p.tooLate(max(at, j.lane.bucket.HeldUntil())) {
		p.handBack(j)
	} else {
		p.stats.retried++
	}
}

// hold keeps l from starting anything for d. l has a running job.
func (p *Pool[T]) hold(l *lane[T], d time.Duration) {
	p.waiting.hold(l, d)
	if !p.tooLate(l.bucket.HeldUntil()) {
		return
	}
	for !l.jobs.Empty() {
		p.handBack(l.jobs.First().Value)
	}
	if l.size > 0 { // it has delayed jobs too, which only a search will find
		p.handBackFrom(p.horizon)
	}
}

// report gives a final result to OnDone. The default log leaves the job out,
// because it may be large or hold secrets.
func (w *worker[T]) report() {
	var crash *PanicError
	switch {
	case w.p.cfg.OnDone != nil:
		w.p.cfg.OnDone(w.value, w.err)
	case errors.As(w.err, &crash):
		slog.Error("drip: job failed", "err", w.err, "stack", string(crash.Stack))
	default:
		slog.Error("drip: job failed", "err", w.err)
	}
}
