package riverlimit

import (
	"context"
	"fmt"
	"strings"

	"github.com/drip/drip/ticker"
)

// matchable gives the errors of golang.org/x/time/rate, which are only text, the
// meaning that they have from a ticker.Meter. Without it they would pass for an outage.
func matchable(err error) error {
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "would exceed context deadline"):
		return fmt.Errorf("%w: %w", context.DeadlineExceeded, err)
	case strings.Contains(err.Error(), "exceeds limiter's burst"):
		return fmt.Errorf("%w: %w", ticker.ErrTooLarge, err)
	}
	return err
}
