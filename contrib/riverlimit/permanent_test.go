package riverlimit_test

import (
	"errors"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/stretchr/testify/assert"

	"github.com/drip/drip/contrib/riverlimit"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestAPermanentThrottleCancelsTheJobAndHoldsTheKey(t *testing.T) {
	shared, cause := &stub{}, errors.New("no such address")
	err := newRig(t, shared.config()).work(t.Context(), "a", 0, pool.Permanent(pool.Throttled(cause, time.Second)))
	assert.ErrorIs(t, err, &river.JobCancelError{})
	assert.ErrorIs(t, err, cause)
	assert.Equal(t, ms(1000), shared.holds)
}

func TestAPermanentErrorInPlaceOfALimiterCancelsTheJob(t *testing.T) {
	cause := errors.New("no such tenant")
	r := newRig(t, riverlimit.Config{Limiter: func(string) (ticker.Limiter, error) { return nil, pool.Permanent(cause) }})
	err := r.work(t.Context(), "a", 0, nil)
	assert.ErrorIs(t, err, &river.JobCancelError{})
	assert.ErrorIs(t, err, cause)
	assert.Empty(t, r.Times())
}
