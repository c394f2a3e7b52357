package riverlimit_test

import (
	"context"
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

// newCostRig has an empty limiter of 1 a second for each key. A job's cost is its ID.
func newCostRig(t *testing.T) rig {
	return newRig(t, riverlimit.Config{
		Cost: func(job *rivertype.JobRow) int { return int(job.ID) },
		Limiter: func(string) (ticker.Limiter, error) {
			m, err := ticker.NewMeter(ticker.Per(1, time.Second), 1000)
			m.TryN(1000)
			return m, err
		},
	})
}

// runsAfter offers a job that has been turned away twice. Its channel gives how long the job waited to run, or -1.
func (r rig) runsAfter(ctx context.Context, queue, key string, cost int64) <-chan time.Duration {
	waited, start := make(chan time.Duration, 1), time.Now()
	go func() {
		job := &rivertype.JobRow{ID: cost, Queue: queue, Kind: key, Metadata: []byte(`{"snoozes": 2}`)}
		if _, again := snoozed(r.Work(ctx, job, func(context.Context) error { return nil })); again {
			waited <- -1
		} else {
			waited <- time.Since(start)
		}
	}()
	synctest.Wait()
	return waited
}

func TestOneJobInEachQueueWaitsLongAndWithinAKeyItIsTheCostliest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newCostRig(t)
		displaced := r.runsAfter(t.Context(), "q", "a", 50)
		costliest := r.runsAfter(t.Context(), "q", "a", 60)
		assert.EqualValues(t, -1, <-displaced)
		assert.EqualValues(t, -1, <-r.runsAfter(t.Context(), "q", "a", 60))
		assert.EqualValues(t, -1, <-r.runsAfter(t.Context(), "q", "b", 70))
		elsewhere := r.runsAfter(t.Context(), "other", "c", 70)
		assert.Equal(t, time.Minute, <-costliest)
		assert.EqualValues(t, -1, <-r.runsAfter(t.Context(), "q", "a", 60), "no cheaper job has passed it")
		assert.Equal(t, 70*time.Second, <-elsewhere)
		assert.Equal(t, 100*time.Second, <-r.runsAfter(t.Context(), "q", "d", 100))
	})
}

func TestAJobWaitsLongOnceThePermitsThatItWasToHaveGoElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, err := ticker.NewMeter(ticker.Per(1, time.Second), 60)
		require.NoError(t, err)
		r := newRig(t, riverlimit.Config{
			Cost:    func(job *rivertype.JobRow) int { return int(job.ID) },
			Limiter: func(string) (ticker.Limiter, error) { return shared, nil },
		})
		assert.Zero(t, <-r.runsAfter(t.Context(), "q", "a", 60))
		assert.EqualValues(t, -1, <-r.runsAfter(t.Context(), "q", "a", 60))
		require.NoError(t, shared.WaitN(t.Context(), 50)) // as another process might
		assert.EqualValues(t, -1, <-r.runsAfter(t.Context(), "q", "a", 60), "they are not due yet")
		time.Sleep(11 * time.Second)
		assert.Equal(t, 49*time.Second, <-r.runsAfter(t.Context(), "q", "a", 60))
		assert.EqualValues(t, -1, <-r.runsAfter(t.Context(), "q", "a", 60), "the next has not been passed")
	})
}

func TestALongWaitEndsWellBeforeRiverWouldTakeTheJobForStuck(t *testing.T) {
	for longest, cfg := range map[int64]river.Config{600: {}, 30: {RescueStuckJobsAfter: 2 * time.Minute}} {
		synctest.Test(t, func(t *testing.T) {
			r := newCostRig(t)
			require.NoError(t, r.AddTo(&cfg))
			assert.EqualValues(t, -1, <-r.runsAfter(t.Context(), "q", "a", longest+1))
			assert.Equal(t, time.Duration(longest-1)*time.Second, <-r.runsAfter(t.Context(), "q", "a", longest-1))
		})
	}
}
