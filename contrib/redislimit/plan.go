package redislimit

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/drip/drip/ticker"
)

const (
	// horizon bounds a refill, a hold and a wait, so that every time fits in a Lua number.
	horizon = 10 * 365 * 24 * time.Hour

	// plenty is a count that a Lua number still holds exactly. A bucket that earns
	// it each microsecond makes nobody wait, so it stands in for "unlimited".
	plenty = 1e15
)

// A plan is a valid rate and burst. Permits are float64s here, as they are in the script.
type plan struct{ perSecond, burst float64 }

func newPlan(r ticker.Rate, burst int) (plan, error) {
	switch {
	case r.PerSecond() == 0:
		return plan{}, invalid("rate", r.String(), "a positive count per positive span, or ticker.Unlimited()")
	case burst < 1 || float64(burst)/r.PerSecond() > horizon.Seconds():
		return plan{}, invalid("burst", fmt.Sprint(burst), fmt.Sprintf("1 or more, and at most what %v earns in ten years", r))
	case r == ticker.Unlimited():
		return plan{plenty * 1e6, plenty}, nil
	}
	return plan{r.PerSecond(), min(float64(burst), plenty)}, nil
}

// permits returns n as the script counts it.
func permits(n int) float64 { return min(float64(n), plenty) }

// check returns an error if no wait could get n permits.
func (p plan) check(n float64) error { return checkN(n, p.burst) }

func checkN(n, most float64) error {
	switch {
	case n < 0:
		return invalid("number of permits", fmt.Sprintf("%.0f", n), "zero or more")
	case n > most:
		return fmt.Errorf("%w: asked for %.0f, at most %.0f", ticker.ErrTooLarge, n, most)
	}
	return nil
}

// earning returns the time in which n permits are earned: none if n is negative.
func (p plan) earning(n float64) time.Duration {
	return time.Duration(min(max(n, 0)*1e9/p.perSecond, float64(2*horizon)))
}

// earned returns the whole permits that are earned in d.
func (p plan) earned(d time.Duration) float64 {
	return math.Floor(min(float64(d)*p.perSecond/1e9, plenty))
}

// deadlineOf returns when a wait under ctx must end.
func deadlineOf(ctx context.Context) time.Time {
	latest := time.Now().Add(horizon)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(latest) {
		return deadline
	}
	return latest
}

func invalid(field, got, want string) error {
	return fmt.Errorf("%w %s: got %s, want %s", ticker.ErrInvalid, field, got, want)
}

// tooLate is the error for a wait that is given up because it could not end in time.
type tooLate time.Duration

func (wait tooLate) Error() string {
	return fmt.Sprintf("drip: the next permit is %v away: %v", time.Duration(wait), context.DeadlineExceeded)
}

func (tooLate) Unwrap() error { return context.DeadlineExceeded }

// Timeout is what url.Error and os.IsTimeout ask, and they do not unwrap.
func (tooLate) Timeout() bool { return true }
