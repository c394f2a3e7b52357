package pool

import (
	"fmt"
	"slices"
	"time"

	"github.com/drip/drip/internal/invalid"
)

// Permanent marks err as not worth a retry. It returns nil for nil.
// Other code can find the mark with errors.As and an interface{ Permanent() bool }.
// A pool obeys only this mark, and not another error that has that method.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{err}
}

type permanentError struct{ err error }

func (e *permanentError) Error() string { return e.err.Error() }

func (e *permanentError) Unwrap() error { return e.err }

// Permanent reports true.
func (e *permanentError) Permanent() bool { return true }

// Throttled says that the far side asked for a pause of d. It counts as a failed
// attempt, and holds the job's key for d, or the whole pool if it has no keys.
// It never returns nil, even for a nil err.
func Throttled(err error, d time.Duration) error {
	return &ThrottledError{Err: err, Wait: max(d, 0)}
}

// A ThrottledError is what [Throttled] returns. Match it as a *ThrottledError.
type ThrottledError struct {
	Err  error // may be nil
	Wait time.Duration
}

// Error gives the wait and the cause.
func (e *ThrottledError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("throttled for %v", e.Wait)
	}
	return fmt.Sprintf("throttled for %v: %v", e.Wait, e.Err)
}

// Unwrap returns Err.
func (e *ThrottledError) Unwrap() error { return e.Err }

// Requeue has the job tried again after d, and does not count this attempt against
// MaxAttempts. Only MaxAge or a deadline bounds how often. It never returns nil.
//
// Backoff is not asked, and [Permanent] wins over it. err counts toward the breaker
// unless it is nil or [Throttled]. Requeue(Throttled(err, d), 0) is the refusal that holds the key
// and costs the job nothing. During Stop, the job is handed back.
func Requeue(err error, d time.Duration) error { return &requeueError{err, max(d, 0)} }

type requeueError struct {
	err  error // may be nil
	wait time.Duration
}

func (e *requeueError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("requeued for %v", e.wait)
	}
	return fmt.Sprintf("requeued for %v: %v", e.wait, e.err)
}

func (e *requeueError) Unwrap() error { return e.err }

// PerJob is what a batch's handler returns to give each job a result of its own:
// errs[i] is that of the batch's i'th job. It never returns nil, and it is found
// through wrapping. [Permanent], [Throttled] or [Requeue] around it applies to each
// job that failed. If errs has the wrong length, every job fails for good.
func PerJob(errs []error) error { return &perJobError{slices.Clone(errs)} }

// A perJobError does not unwrap, or a mark on one job's error would apply to them all.
type perJobError struct{ errs []error }

func (e *perJobError) Error() string {
	failed := slices.DeleteFunc(slices.Clone(e.errs), func(err error) bool { return err == nil })
	if len(failed) == 0 {
		return fmt.Sprintf("0 of %d jobs failed", len(e.errs))
	}
	return fmt.Sprintf("%d of %d jobs failed, the first with: %v", len(failed), len(e.errs), failed[0])
}

// resultOf returns the result of job i, in a batch of the given size.
func (e *perJobError) resultOf(i, size int) error {
	if len(e.errs) != size {
		return Permanent(invalid.Value("PerJob", fmt.Sprintf("%d results", len(e.errs)), fmt.Sprintf("%d, one for each job of the batch", size)))
	}
	return e.errs[i]
}
