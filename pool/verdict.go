package pool

import (
	"context"
	"errors"
	"time"
)

// A verdict is what a failed attempt's error asks for.
type verdict struct {
	crashed   bool
	permanent bool
	throttled bool
	hold      time.Duration
	requeue   *requeueError
	timedOut  bool
}

// read adds the marks on err to v.
func (v *verdict) read(err error) {
	var (
		crash     *PanicError
		permanent *permanentError
		throttled *ThrottledError
		timeout   interface{ Timeout() bool }
	)
	v.crashed = v.crashed || errors.As(err, &crash)
	v.permanent = v.permanent || errors.As(err, &permanent)
	v.timedOut = v.timedOut || errors.Is(err, context.DeadlineExceeded) || errors.As(err, &timeout) && timeout.Timeout()
	if errors.As(err, &throttled) {
		v.throttled, v.hold = true, max(v.hold, throttled.Wait)
	}
	errors.As(err, &v.requeue)
}

// final reports whether the job must not run again.
func (v *verdict) final() bool { return v.crashed || v.permanent }

// suggestsOutage reports whether the failure counts toward the breaker.
func (v *verdict) suggestsOutage() bool {
	return !v.permanent && !v.throttled && (v.requeue == nil || v.requeue.err != nil)
}
