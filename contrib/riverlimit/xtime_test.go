package riverlimit_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/ticker"
)

func TestJobsThatXTimeTurnsAwayReturnInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, (&stub{err: errors.New("rate: Wait(n=1) would exceed context deadline")}).config())
		for _, want := range ms(1200, 2400, 3600) {
			got, _ := snoozed(r.work(t.Context(), "a", 5, nil))
			assert.Equal(t, want, got)
		}
	})
}

func TestACostAboveXTimesBurstFailsTheAttempt(t *testing.T) {
	tooLarge := errors.New("rate: Wait(n=5) exceeds limiter's burst 1")
	err := newRig(t, (&stub{err: tooLarge}).config()).work(t.Context(), "a", 0, nil)
	require.ErrorIs(t, err, ticker.ErrTooLarge)
	assert.ErrorIs(t, err, tooLarge)
}
