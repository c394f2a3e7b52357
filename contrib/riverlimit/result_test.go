package riverlimit_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

func TestWhatAWorkerTellsRiverItselfStands(t *testing.T) {
	for _, own := range []error{river.JobSnooze(time.Hour), river.JobCancel(errors.New("gone"))} {
		shared, result := &stub{}, pool.Throttled(own, time.Second)
		assert.Same(t, result, newRig(t, shared.config()).work(t.Context(), "a", 0, result))
		assert.Equal(t, ms(1000), shared.holds)
	}
}

func TestOnlyRefusalsOfOneJobAfterAnotherHoldTheKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, refusal := &stub{}, pool.Throttled(nil, 0)
		r := newRig(t, shared.config())
		work := func(id int64, result func() error) {
			_ = r.Work(t.Context(), &rivertype.JobRow{ID: id}, func(context.Context) error { return result() })
		}
		refuse := func(id int64) {
			time.Sleep(time.Minute)
			work(id, func() error { return refusal })
		}
		work(2, func() error {
			refuse(1)
			return refusal // it was already on its way
		})
		refuse(1)
		require.Empty(t, shared.holds)

		for id := range int64(9) {
			refuse(id + 2)
		}
		require.Equal(t, ms(500, 1000, 2000, 4000, 8000, 16_000, 32_000, 60_000, 60_000), shared.holds)

		time.Sleep(time.Minute)
		work(20, func() error { return nil })
		refuse(21)
		assert.Len(t, shared.holds, 9, "the first after a success")
	})
}

func TestMarksThatComeOutOfAPoolsDoDoNotSteerRiver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner, err := pool.New(func(context.Context, int) error { return pool.Throttled(nil, time.Hour) }, pool.Config[int]{Workers: 1, MaxAttempts: 1})
		require.NoError(t, err)
		result := inner.Do(t.Context(), 1)
		_, err = inner.Stop(t.Context())
		require.NoError(t, err)
		require.ErrorAs(t, result, new(*pool.ThrottledError))

		shared := &stub{}
		assert.Equal(t, result, newRig(t, shared.config()).work(t.Context(), "a", 0, result))
		assert.Empty(t, shared.holds)
	})
}
