package httplimit

import (
	"context"
	"errors"
	"os"
	"strings"
)

// A quotaError is an error from Config.Quota.
type quotaError struct{ err error }

func (e quotaError) Error() string { return "quota: " + e.err.Error() }

func (e quotaError) Unwrap() error { return e.err }

// Timeout is what url.Error and os.IsTimeout ask, and they do not unwrap.
func (e quotaError) Timeout() bool {
	return os.IsTimeout(e.err) || errors.Is(e, context.DeadlineExceeded)
}

// Is recognises the deadline error of golang.org/x/time/rate, which is only text.
func (e quotaError) Is(target error) bool {
	return target == context.DeadlineExceeded && strings.HasSuffix(e.err.Error(), "would exceed context deadline")
}
