package riverlimit_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/riverlimit"
	"github.com/drip/drip/ticker"
)

func TestTimeInRiversQueueCountsTowardMaxWait(t *testing.T) {
	for _, c := range []struct{ maxWait, late, want time.Duration }{
		{2 * time.Second, 0, 2 * time.Second},
		{2 * time.Second, -time.Hour, 2 * time.Second},
		{0, 0, 1200 * time.Millisecond},
		{2 * time.Second, 1100 * time.Millisecond, 2 * time.Second}, // no later than a poll
		{2 * time.Second, 2600 * time.Millisecond, 500 * time.Millisecond},
		{2 * time.Second, time.Hour, 200 * time.Millisecond},
		{time.Minute, time.Hour, 6 * time.Second},
		{time.Second, time.Hour, 200 * time.Millisecond},
		{50 * time.Millisecond, time.Hour, 50 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			waitsFor := func(permit time.Duration) bool {
				r := newRig(t, riverlimit.Config{Limiter: meters(ticker.Per(1, permit), 1), MaxWait: c.maxWait})
				require.NoError(t, r.work(t.Context(), "", 0, nil))
				job := &rivertype.JobRow{ScheduledAt: time.Now().Add(-c.late), AttemptedAt: new(time.Now())}
				return r.Work(t.Context(), job, func(context.Context) error { return nil }) == nil
			}
			assert.True(t, waitsFor(c.want-time.Millisecond), c)
			assert.False(t, waitsFor(c.want+time.Millisecond), c)
		})
	}
}

func TestAddToRefusesAWaitThatRiverWouldTakeForAStuckJob(t *testing.T) {
	for _, c := range []struct {
		river   river.Config
		tooLong time.Duration
	}{
		{river.Config{}, 59 * time.Minute},
		{river.Config{JobTimeout: -1}, time.Hour},
		{river.Config{JobTimeout: 3 * time.Hour}, time.Hour},
		{river.Config{JobTimeout: time.Second, RescueStuckJobsAfter: 5 * time.Second}, 4 * time.Second},
	} {
		addTo := func(maxWait time.Duration) error {
			return newRig(t, riverlimit.Config{Limiter: meters(ticker.Unlimited(), 1), MaxWait: maxWait}).AddTo(&c.river)
		}
		for _, maxWait := range []time.Duration{c.tooLong, math.MaxInt64} {
			err := addTo(maxWait)
			require.ErrorIs(t, err, ticker.ErrInvalid)
			assert.ErrorContains(t, err, "RescueStuckJobsAfter")
		}
		assert.Empty(t, c.river.Plugins)
		require.NoError(t, addTo(c.tooLong-1))
		assert.Len(t, c.river.Plugins, 1)
	}
	assert.ErrorIs(t, newRig(t, (&stub{}).config()).AddTo(nil), ticker.ErrInvalid)
}

func TestTheDefaultWaitSpansOneOfRiversPolls(t *testing.T) {
	for want, cfg := range map[time.Duration]river.Config{
		1200 * time.Millisecond: {},
		320 * time.Millisecond:  {FetchPollInterval: 200 * time.Millisecond},
		1750 * time.Millisecond: {Queues: map[string]river.QueueConfig{"slow": {FetchPollInterval: 1500 * time.Millisecond}}},
		2 * time.Second:         {FetchPollInterval: time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, riverlimit.Config{Limiter: func(string) (ticker.Limiter, error) { return silent{}, nil }})
			require.NoError(t, r.AddTo(&cfg))
			require.Error(t, r.work(t.Context(), "", 0, nil))
			assert.Equal(t, want, r.Now())
		})
	}
}

// A silent limiter grants nothing, and does not say so early.
type silent struct{}

func (silent) WaitN(ctx context.Context, _ int) error {
	<-ctx.Done()
	return ctx.Err()
}
