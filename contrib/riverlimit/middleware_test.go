package riverlimit_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/contrib/riverlimit"
	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ms = ratetest.Millis

// A rig calls the middleware as River does, and logs the jobs that get through.
type rig struct {
	*riverlimit.Middleware
	*ratetest.Log
}

func newRig(t *testing.T, cfg riverlimit.Config) rig {
	cfg.Key = func(job *rivertype.JobRow) string { return job.Kind }
	m, err := riverlimit.NewMiddleware(cfg)
	require.NoError(t, err)
	return rig{m, ratetest.NewLog()}
}

func (r rig) work(ctx context.Context, kind string, snoozes int, result error) error {
	job := &rivertype.JobRow{Kind: kind, Metadata: fmt.Appendf(nil, `{"snoozes": %d}`, snoozes)}
	return r.Work(ctx, job, func(context.Context) error {
		r.Add()
		return result
	})
}

func snoozed(err error) (time.Duration, bool) {
	if snooze, ok := errors.AsType[*river.JobSnoozeError](err); ok {
		return snooze.Duration, true
	}
	return 0, false
}

func meters(r ticker.Rate, burst int) func(string) (ticker.Limiter, error) {
	return func(string) (ticker.Limiter, error) { return ticker.NewMeter(r, burst) }
}

// A stub is a shared limiter that returns err, after a delay.
type stub struct {
	err   error
	delay time.Duration
	holds []time.Duration
}

func (s *stub) WaitN(context.Context, int) error {
	time.Sleep(s.delay)
	return s.err
}

func (s *stub) Hold(_ context.Context, d time.Duration) error {
	s.holds = append(s.holds, d)
	return nil
}

func (s *stub) config() riverlimit.Config {
	return riverlimit.Config{Limiter: func(string) (ticker.Limiter, error) { return s, nil }}
}

func TestBadConfigurationNamesTheField(t *testing.T) {
	some := meters(ticker.Unlimited(), 1)
	for want, cfg := range map[string]riverlimit.Config{
		"Limiter":  {},
		"MaxWait":  {Limiter: some, MaxWait: -1},
		"KeepIdle": {Limiter: some, KeepIdle: -1},
	} {
		_, err := riverlimit.NewMiddleware(cfg)
		require.ErrorIs(t, err, ticker.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestNearJobsWaitInPlaceAndTheRestReturnInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, riverlimit.Config{Limiter: meters(ticker.Per(2, time.Second), 1), MaxWait: 1600 * time.Millisecond})
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() { assert.NoError(t, r.work(t.Context(), "a", 0, nil)) })
		}
		synctest.Wait()
		var snoozes []time.Duration
		for range 3 {
			d, _ := snoozed(r.work(t.Context(), "a", 0, nil))
			snoozes = append(snoozes, d)
		}
		require.NoError(t, r.work(t.Context(), "b", 0, nil))
		wg.Wait()
		assert.Equal(t, ms(800, 1200, 1600), snoozes)
		assert.Equal(t, ms(0, 0, 500, 1000, 1500), r.Times())
	})
}

func TestABacklogDrainsAtTheRateWithFewSnoozes(t *testing.T) {
	for _, perMinute := range []int{60, 600, 6000} {
		synctest.Test(t, func(t *testing.T) {
			const jobs = 2000
			r := newRig(t, riverlimit.Config{Limiter: meters(ticker.Per(perMinute, time.Minute), 1)})
			var wg sync.WaitGroup
			snoozes := make([]int, jobs)
			for i := range jobs {
				wg.Go(func() {
					for ; ; snoozes[i]++ {
						d, again := snoozed(r.work(t.Context(), "a", snoozes[i], nil))
						if !again {
							return
						}
						time.Sleep((r.Now() + d).Truncate(time.Second) + time.Second - r.Now()) // River polls each second
					}
				})
			}
			wg.Wait()
			require.NoError(t, ratetest.Check(r.Times(), float64(perMinute)/60, 1))
			assert.Less(t, r.Now().Minutes(), 1.1*jobs/float64(perMinute), perMinute)
			assert.LessOrEqual(t, slices.Max(snoozes), 20, perMinute)
		})
	}
}

func TestAFarOffPermitIsAskedForAgainSinceTheLimitMayBeRaised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, riverlimit.Config{Limiter: meters(ticker.Per(1, 24*time.Hour), 1)})
		require.NoError(t, r.work(t.Context(), "a", 0, nil))
		for snoozes, most := range map[int]time.Duration{0: 5 * time.Second, 3: 40 * time.Second, 99: time.Hour} {
			d, _ := snoozed(r.work(t.Context(), "a", snoozes, nil))
			assert.LessOrEqual(t, d, most)
			assert.Greater(t, d, most/2)
		}
	})
}

func TestABacklogReturnsSoonAfterACalendarsReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, riverlimit.Config{Limiter: func(string) (ticker.Limiter, error) { return ticker.NewCalendar(300, ticker.Daily(time.UTC)) }})
		var wg sync.WaitGroup
		for range 600 {
			wg.Go(func() {
				for snoozes := 0; assert.Less(t, snoozes, 60); snoozes++ {
					d, again := snoozed(r.work(t.Context(), "a", snoozes, nil))
					if !again {
						return
					}
					time.Sleep(d)
				}
			})
		}
		wg.Wait()
		assert.GreaterOrEqual(t, r.Times()[300], 24*time.Hour)
		assert.LessOrEqual(t, r.Now(), 24*time.Hour+30*time.Second)
	})
}

func TestThrottledSnoozesTheJobAndHoldsTheKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, slowDown := &stub{}, pool.Throttled(nil, 10*time.Second)
		r := newRig(t, shared.config())
		require.Equal(t, river.JobSnooze(10*time.Second), r.work(t.Context(), "a", 0, slowDown))
		assert.Equal(t, ms(10_000), shared.holds)

		require.NoError(t, r.work(t.Context(), "b", 0, nil))
		d, _ := snoozed(r.work(t.Context(), "a", 0, nil))
		assert.Equal(t, 11200*time.Millisecond, d)
		time.Sleep(9 * time.Second)
		require.NoError(t, r.work(t.Context(), "a", 0, nil))
		assert.Equal(t, ms(0, 0, 10_000), r.Times())

		require.Error(t, r.work(t.Context(), "a", 0, pool.Throttled(nil, math.MaxInt64)))
		d, _ = snoozed(r.work(t.Context(), "a", 99, nil))
		assert.Greater(t, d, 365*24*time.Hour)
	})
}

func TestAHoldCatchesJobsThatAreAlreadyWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, riverlimit.Config{Limiter: meters(ticker.Per(10, time.Second), 1), MaxWait: 2 * time.Second})
		var wg sync.WaitGroup
		require.Error(t, r.Work(t.Context(), &rivertype.JobRow{Kind: "a"}, func(context.Context) error {
			for range 3 {
				wg.Go(func() { assert.NoError(t, r.work(t.Context(), "a", 0, nil)) })
			}
			synctest.Wait()
			return pool.Throttled(nil, time.Second)
		}))
		wg.Wait()
		assert.Equal(t, ms(1000, 1100, 1200), r.Times())
	})
}

func TestALimiterThatFailsSnoozesTheJobUnlessItNeverCanGrant(t *testing.T) {
	for err, wantSnooze := range map[error]bool{errors.New("down"): true, ticker.ErrTooLarge: false, ticker.ErrInvalid: false} {
		r := newRig(t, (&stub{err: err}).config())
		got := r.work(t.Context(), "a", 0, nil)
		_, snooze := snoozed(got)
		assert.Equal(t, wantSnooze, snooze, err)
		assert.Equal(t, !wantSnooze, errors.Is(got, err), err)
		assert.Empty(t, r.Times())
	}
}

func TestAClientThatStopsHandsItsWaitingJobsStraightBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, riverlimit.Config{Limiter: meters(ticker.Per(1, time.Second), 1)})
		ctx, stop := context.WithCancel(t.Context())
		require.NoError(t, r.work(ctx, "a", 0, nil))
		time.AfterFunc(time.Millisecond, stop)
		assert.Equal(t, river.JobSnooze(0), r.work(ctx, "a", 0, nil))
	})
}

func TestCostWeighsAJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, riverlimit.Config{Limiter: meters(ticker.Per(10, time.Second), 5), Cost: func(*rivertype.JobRow) int { return 4 }})
		for range 3 {
			require.NoError(t, r.work(t.Context(), "a", 0, nil))
		}
		assert.Equal(t, ms(0, 300, 700), r.Times())
	})
}

func TestAKeysLimiterIsKeptUntilItIsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked []string
		r := newRig(t, riverlimit.Config{KeepIdle: time.Hour, Limiter: func(key string) (ticker.Limiter, error) {
			if asked = append(asked, key); key == "unknown" {
				return nil, errors.New("no such tenant")
			}
			return nil, nil
		}})
		for _, key := range []string{"idle", "busy", "busy", "busy", "idle"} {
			require.NoError(t, r.work(t.Context(), key, 0, nil))
			time.Sleep(40 * time.Minute)
		}
		require.ErrorContains(t, r.work(t.Context(), "unknown", 0, nil), `limiter for "unknown": no such tenant`)
		assert.Equal(t, []string{"idle", "busy", "idle", "unknown"}, asked)
	})
}

func TestKeepIdleMayBeForever(t *testing.T) {
	r := newRig(t, riverlimit.Config{Limiter: meters(ticker.Unlimited(), 1), KeepIdle: math.MaxInt64})
	assert.NoError(t, r.work(t.Context(), "a", 0, nil))
}

func TestAnEndlessMaxWaitDoesNotWrapASnooze(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := &stub{}
		cfg := shared.config()
		cfg.MaxWait = math.MaxInt64
		r := newRig(t, cfg)
		var wg sync.WaitGroup
		require.Error(t, r.Work(t.Context(), &rivertype.JobRow{Kind: "a"}, func(context.Context) error {
			shared.delay, shared.err = time.Second, errors.New("down") // so it fails inside the hold
			wg.Go(func() {
				d, _ := snoozed(r.work(t.Context(), "a", 0, nil))
				assert.Greater(t, d, 59*time.Second)
				assert.LessOrEqual(t, d, 64*time.Second)
			})
			synctest.Wait()
			return pool.Throttled(nil, time.Minute)
		}))
		wg.Wait()
	})
}
