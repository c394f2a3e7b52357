package pool

import (
	"errors"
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

// Throttled says that the far side refused the job, and asked for a pause of d. The
// job's key, or a pool without keys, is held for d, and the job is tried again. That
// does not count against MaxAttempts until the job has been refused 20 times and an
// hour has passed. It never returns nil, even for a nil err.
//
// If d is zero the job backs off, from half a second up to a minute. The key is then
// held only if one job after another is refused, for twice as long each time.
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

// A refusal is how a pool looks for a ThrottledError, so that a sealedError can hide it from pools alone.
type refusal interface{ hold() time.Duration }

func (e *ThrottledError) hold() time.Duration { return max(e.Wait, 0) }

// Requeue has the job tried again after d, and does not count this attempt against
// MaxAttempts. Only MaxAge or a deadline bounds how often. It never returns nil.
//
// Backoff is not asked, and [Permanent] wins over it. err counts toward the breaker
// unless it is nil or [Throttled].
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

// Split says that something in the batch, or its size, was refused. Its two halves go
// on their own, and no attempt is counted, even if err is marked [Permanent]. For a
// single job it is Permanent. It returns nil for nil.
func Split(err error) error {
	if err == nil {
		return nil
	}
	return &splitError{err}
}

type splitError struct{ err error }

func (e *splitError) Error() string { return e.err.Error() }

func (e *splitError) Is(target error) bool { return errors.Is(e.err, target) }

// As hides a Permanent in the cause, which is true of some job in the batch but not of each.
func (e *splitError) As(target any) bool {
	switch target.(type) {
	case **permanentError, *interface{ Permanent() bool }:
		return false
	}
	return errors.As(e.err, target)
}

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

// A sealedError is a job's result whose marks have done their work. A handler of
// another pool may return it, and only Permanent then counts.
type sealedError struct{ err error }

// seal returns err, without the marks that have done their work.
func seal(err error) error {
	if err != nil && (has[refusal](err) || has[*requeueError](err) || has[*splitError](err) || has[*perJobError](err)) {
		if has[*splitError](err) { // which ends only a single job, for which it is Permanent
			err = Permanent(err)
		}
		return &sealedError{err}
	}
	return err
}

func (e *sealedError) Error() string { return e.err.Error() }

func (e *sealedError) Is(target error) bool { return errors.Is(e.err, target) }

func (e *sealedError) As(target any) bool {
	switch target.(type) {
	case *refusal, **requeueError, **splitError, **perJobError:
		return false
	}
	return errors.As(e.err, target)
}

// Marks are what a handler's error asks for. They are for code that runs handlers
// without a pool, and wants to treat their errors as one would.
type Marks struct {
	Permanent bool // by Permanent, or by Split; it wins over a retry of any kind
	Throttled bool
	Requeued  bool

	Hold  time.Duration // from Throttled
	Delay time.Duration // from Requeue
}

// MarksOf returns the marks on the error of a single job. Like a pool, it ignores all
// but Permanent in the result of another pool's job, such as the error from Do.
func MarksOf(err error) (m Marks) {
	if r, ok := find[refusal](err); ok {
		m.Throttled, m.Hold = true, r.hold()
	}
	if r, ok := find[*requeueError](err); ok {
		m.Requeued, m.Delay = true, r.wait
	}
	m.Permanent = has[*permanentError](err) || has[*splitError](err)
	return m
}

func find[E any](err error) (found E, ok bool) {
	ok = errors.As(err, &found)
	return found, ok
}

func has[E any](err error) bool {
	_, ok := find[E](err)
	return ok
}
