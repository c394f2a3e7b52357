package pool

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/drip/drip/queue"
)

var (
	// ErrFull means that there is no room for a job now. It is queue.ErrFull.
	ErrFull = queue.ErrFull

	// ErrKeyFull means that the job's key is at Keys.Capacity. It also matches ErrFull.
	ErrKeyFull = fmt.Errorf("%w for this key", ErrFull)

	// ErrClosed means that Shutdown or Stop has been called. It is also the
	// context.Cause of a handler that they cut off. It is queue.ErrClosed.
	ErrClosed = queue.ErrClosed

	// ErrRemoved is what Do returns when Remove takes its job away.
	ErrRemoved = errors.New("drip: job removed")
)

// A PanicError is a panic, or a call of runtime.Goexit, in a function that was
// given to the pool. Match it as a *PanicError.
type PanicError struct {
	Value any    // what was passed to panic; nil after Goexit
	Stack []byte // of the goroutine, where it happened
}

func newPanicError(recovered any) *PanicError {
	return &PanicError{Value: recovered, Stack: debug.Stack()}
}

// Error describes the panic without its stack.
func (e *PanicError) Error() string {
	if e.Value == nil {
		return "drip: runtime.Goexit was called"
	}
	return fmt.Sprintf("drip: panic: %v", e.Value)
}

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// Permanent marks err as not worth a retry. It returns nil for nil.
// Other code can find the mark with errors.As and an interface{ Permanent() bool }.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{err}
}

type permanentError struct{ error }

func (e *permanentError) Unwrap() error { return e.error }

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
