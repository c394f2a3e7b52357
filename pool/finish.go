package pool

import (
	"errors"
	"log/slog"

	"github.com/drip/drip/internal/sched"
)

// An ending is one of the ways in which an accepted job leaves the pool.
type ending uint8

// The first three give the job a result. The others withdraw it.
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
	if how == handedBack && p.phase == cutOff && j.submitted {
		how, j.err = ran, after(ErrClosed, j.err)
	}
	if how == ran && j.err == nil {
		p.tally.succeeded++
	} else {
		j.err = resultOf(how, j.err)
		p.countUnsuccessful(how, j.err)
	}
	for c := j.callers; c != nil; c = j.callers {
		c.leave()
		c.wait.End()
		if how == abandoned {
			c.to.receive(nil, c.ctx.Err())
		} else {
			c.to.receive(j.box, j.err)
		}
	}
	switch {
	case !j.submitted:
	case how == handedBack:
		p.left = append(p.left, leftover[T]{j.Seq(), j.value})
	case how <= shed && p.reports(j.err):
		return true
	}
	p.free(j)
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

func (p *Pool[T]) countUnsuccessful(how ending, err error) {
	t := &p.tally
	switch how {
	case expired:
		t.expired++
	case shed:
		t.shed++
	case tooLate, abandoned, removed, handedBack:
		t.withdrawn++
		return
	}
	if t.failed++; p.onFailure != nil {
		p.onFailure(err)
	}
}

// withdraw ends j, which is waiting, with no result.
func (p *Pool[T]) withdraw(j *job[T], how ending) {
	p.jobs.Withdraw(&j.Job)
	p.finish(j, how)
}

// errTryAgain tells a blocked submitter to go round again. It reaches no user.
var errTryAgain = errors.New("drip: try again")

var endings = [...]ending{sched.Expired: expired, sched.Shed: shed, sched.TooLate: tooLate, sched.Closed: handedBack}

// finishDropped sees to the jobs that the schedule has let go of.
func (p *Pool[T]) finishDropped() {
	for p.jobs.AnyDropped() {
		for _, d := range p.jobs.TakeDropped() {
			switch j := jobAt[T](d.Job); {
			case d.Why == sched.TryAgain:
				p.turnAway(j, errTryAgain)
			case j.waiter != nil:
				p.turnAway(j, resultOf(endings[d.Why], nil))
			case p.finish(j, endings[d.Why]):
				p.unreported = append(p.unreported, j)
			}
		}
	}
}

// free forgets j, and keeps its memory for another job.
func (p *Pool[T]) free(j *job[T]) {
	p.jobs.Free(&j.Job)
	j.request = request[T]{}
	p.spareJobs.Put(j)
}

// turnAway is the way out for a job that was never accepted.
func (p *Pool[T]) turnAway(j *job[T], err error) {
	if errors.Is(err, ErrFull) || errors.Is(err, ErrClosed) {
		p.tally.rejected++
	}
	if c := j.callers; c != nil {
		c.leave()
	}
	answer(j, err)
	p.free(j)
}

// answer ends the wait of j's submitter, if it is waiting for room.
func answer[T any](j *job[T], err error) {
	if w := j.waiter; w != nil {
		j.waiter = nil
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
