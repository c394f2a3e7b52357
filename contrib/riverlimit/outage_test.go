package riverlimit_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/riverlimit"
	"github.com/drip/drip/ticker"
)

func TestSnoozesGrowWithAnOutageAndNotWithTheBacklog(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)

	// A limiter's own timeout is an outage, and not a sign of a long line.
	for _, down := range []error{ticker.ErrUnavailable, fmt.Errorf("%w: %w", ticker.ErrUnavailable, context.DeadlineExceeded)} {
		synctest.Test(t, func(t *testing.T) {
			logged.Reset()
			shared := &stub{err: down}
			r := newRig(t, shared.config())
			snoozesAreUpTo := func(most time.Duration) {
				for range 100 {
					d, _ := snoozed(r.work(t.Context(), "a", 20, nil))
					require.LessOrEqual(t, d, most)
					require.Greater(t, d, most/2)
				}
			}
			snoozesAreUpTo(time.Second)
			time.Sleep(10 * time.Second)
			snoozesAreUpTo(10 * time.Second)
			assert.Equal(t, 1, strings.Count(logged.String(), "limiter unavailable"))
			time.Sleep(time.Hour)
			snoozesAreUpTo(30 * time.Second)
			assert.Equal(t, 2, strings.Count(logged.String(), "limiter unavailable"))

			shared.err = nil
			require.NoError(t, r.work(t.Context(), "a", 20, nil))
			shared.err = down
			snoozesAreUpTo(time.Second)
		})
	}
}

func TestAJobIsSnoozedWhileItsLimiterCannotBeLookedUp(t *testing.T) {
	down := fmt.Errorf("reading the plan: %w", ticker.ErrUnavailable)
	r := newRig(t, riverlimit.Config{Limiter: func(string) (ticker.Limiter, error) { return nil, down }})
	d, _ := snoozed(r.work(t.Context(), "a", 0, nil))
	assert.Greater(t, d, 500*time.Millisecond)
	assert.Empty(t, r.Times())

	down = nil
	require.NoError(t, r.work(t.Context(), "a", 0, nil))
	assert.Len(t, r.Times(), 1)
}
