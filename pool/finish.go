package pool

import (
	"errors"
	"log/slog"

	"github.com/drip/drip/internal/sched"
)

// An ending is one of the ways in which an accepted job leaves the pool.
type ending uint8

const (
	ran        ending = iota // its last attempt is over
	expired                  // it reached MaxAge
	shed                     // it made room for another
	tooLate                  // it cannot start before its callers' deadline
	abandoned                // its callers have given up
	removed                  // Remove returns it
	handedBack               // Shutdown or Stop returns it
)

// finish is the one way out for a job that was accepted and is no longer in the
// schedule's lists. It counts the job and answers its callers. Then it frees the job
// and reports false, or else reports true because OnDone has yet to be told.
func (p *Pool[T]) finish(j *job[T], how ending) (toReport bool) {
	r := &j.Value
	if how == handedBack && p.phase == cutOff && r.submitted {
		how, r.err = ran, after(ErrClosed, r.err)
	}
	hasResult := how <= shed
	r.err = resultOf(how, r.err)
	p.count(how, r.err)
	for c := r.callers; c != nil; c = r.callers {
		c.leave()
		c.wait.End()
		if how == abandoned {
			c.to.receive(nil, c.ctx.Err())
		} else {
			c.to.receive(r.box, r.err)
		}
	}
	switch {
	case !r.submitted:
	case how == handedBack:
		p.left = append(p.left, leftover[T]{j.Seq(), r.value})
	case hasResult && p.reports(r.err):
		return true
	}
	p.jobs.Free(j)
	return false
}

// resultOf returns what a job ends with, given the error of its last attempt.
func resultOf(how ending, last error) error {
	switch how {
	case expired:
		return after(ErrExpired, last)
	case shed:
		return ErrShed
	case tooLate:
		return newTooLateError(last)
	case removed:
		return ErrRemoved
	case handedBack:
		return ErrClosed
	}
	return last
}

func (p *Pool[T]) count(how ending, err error) {
	switch t := &p.tally; {
	case how > shed:
		t.withdrawn++
	case err == nil:
		t.succeeded++
	default:
		t.failed++
		switch how {
		case expired:
			t.expired++
		case shed:
			t.shed++
		}
		if p.onFailure != nil {
			p.onFailure(err)
		}
	}
}

// withdraw ends j, which is waiting, with no result.
func (p *Pool[T]) withdraw(j *job[T], how ending) {
	p.jobs.Withdraw(j)
	p.finish(j, how)
}

// errTryAgain tells a blocked submitter to go round again. It reaches no user.
var errTryAgain = errors.New("drip: try again")

var endings = [...]ending{sched.Expired: expired, sched.Shed: shed, sched.TooLate: tooLate, sched.Closed: handedBack}

// finishDropped sees to the jobs that the schedule has let go of.
func (p *Pool[T]) finishDropped() {
	for dropped := p.jobs.TakeDropped(); len(dropped) > 0; dropped = p.jobs.TakeDropped() {
		for _, d := range dropped {
			switch {
			case d.Why == sched.TryAgain:
				p.turnAway(d.Job, errTryAgain)
			case d.Job.Value.waiter != nil:
				p.turnAway(d.Job, resultOf(endings[d.Why], nil))
			case p.finish(d.Job, endings[d.Why]):
				p.unreported = append(p.unreported, d.Job)
			}
		}
	}
}

// turnAway is the way out for a job that was never accepted.
func (p *Pool[T]) turnAway(j *job[T], err error) {
	if errors.Is(err, ErrFull) || errors.Is(err, ErrClosed) {
		p.tally.rejected++
	}
	if c := j.Value.callers; c != nil {
		c.leave()
	}
	answer(j, err)
	p.jobs.Free(j)
}

// answer ends the wait of j's submitter, if it is waiting for room.
func answer[T any](j *job[T], err error) {
	if w := j.Value.waiter; w != nil {
		j.Value.waiter = nil
		w.wait.End()
		w.answer <- err
	}
}

// reports says whether a submitted job that ends with err has anyone to tell.
func (p *Pool[T]) reports(err error) bool {
	return p.cfg.OnDone != nil || err != nil && p.onFailure == nil
}

// tell gives a final result to OnDone. The default log leaves the job out, because
// it may be large or hold secrets.
func (p *Pool[T]) tell(value T, err error) {
	guard(func() {
		if p.cfg.OnDone != nil {
			p.cfg.OnDone(value, err)
		} else {
			logError("drip: job failed", err)
		}
	}, func(crash *PanicError) { logError("drip: OnDone did not return", crash) })
}

func logError(message string, err error) {
	var crash *PanicError
	if errors.As(err, &crash) {
		slog.Error(message, "err", err, "stack", string(crash.Stack))
	} else {
		slog.Error(message, "err", err)
	}
}
