package riverlimit

import (
	"context"
	"errors"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/drip/drip/pool"
)

// run works a job that has its permits, and has River do with the result what a pool would.
func (f *flow) run(ctx context.Context, job *rivertype.JobRow, h *history, doInner func(context.Context) error) error {
	began := f.refusals.begin()
	err := doInner(ctx)
	if err == nil {
		f.refusals.served()
		return nil
	}

	marks := pool.MarksOf(err)
	again, delay := marks.Requeued, marks.Delay
	if marks.Throttled {
		// MaxAttempts of 1 says that the job must never be repeated, unless by Requeue.
		if free := h.refuse(); free && job.MaxAttempts != 1 {
			again = true
		}
		hold := marks.Hold
		if hold == 0 {
			hold, delay = f.refusals.refused(job.ID, began), max(delay, refusalBackoff(int(h.Refusals)))
		}
		f.hold(ctx, hold)
		delay = max(delay, f.heldFor())
	}

	switch {
	case errors.Is(err, &river.JobSnoozeError{}): // the worker has told River itself
		h.OtherSnoozes++
		return err
	case errors.Is(err, &river.JobCancelError{}):
		return err
	case marks.Permanent:
		return river.JobCancel(err)
	case again:
		return h.snooze(delay)
	}
	return err
}
