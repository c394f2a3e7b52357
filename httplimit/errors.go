package httplimit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/drip/drip/ticker"
)

// A HeldError says that a request was not sent, because its server has asked for a
// wait of which more is left than MaxWait, or than the request's deadline allows.
// Match it as a *HeldError.
type HeldError struct {
	Key   string
	Until time.Time // when the wait ends
}

// Error gives the time. It leaves out the key, which may be a secret such as an API token.
func (e *HeldError) Error() string {
	return "drip: the server asked to wait until " + e.Until.Format(time.RFC3339)
}

// explain adds the hold to the error of a wait that could not end by its deadline.
func (e *HeldError) explain(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return waitError{what: "hold", err: fmt.Errorf("%w: %w", e, context.DeadlineExceeded)}
	}
	return err
}

// A waitError ended a request's wait for something, so that it was not sent.
type waitError struct {
	what    string
	err     error
	actedOn bool // the server has acted on a request that was redirected to this one
}

func (e waitError) Error() string { return e.what + ": " + e.err.Error() }

func (e waitError) Unwrap() error { return e.err }

// Timeout is what url.Error and os.IsTimeout ask, and they do not unwrap.
func (e waitError) Timeout() bool {
	return os.IsTimeout(e.err) || errors.Is(e, context.DeadlineExceeded)
}

// Is recognises the deadline error of golang.org/x/time/rate, which is only text.
func (e waitError) Is(target error) bool {
	return target == context.DeadlineExceeded && strings.HasSuffix(e.err.Error(), "would exceed context deadline")
}

// passing reports whether the same request could be sent later.
func (e waitError) passing() bool {
	return e.Timeout() || errors.Is(e, ticker.ErrUnavailable) || errors.Is(e, errSlotLost)
}

// cannotSend reports whether err leaves a request that is still wanted with no way to be sent now.
func cannotSend(err error) bool {
	return errors.As(err, new(*HeldError)) || os.IsTimeout(err) || errors.Is(err, errNoBody)
}
