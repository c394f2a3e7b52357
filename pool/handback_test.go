package pool_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

var handbackEndings = map[string]func(*pool.Pool[string], context.Context) ([]string, error){
	"Shutdown": (*pool.Pool[string]).Shutdown,
	"Stop":     (*pool.Pool[string]).Stop,
}

func TestEveryJobIsDoneOrLeftAtShutdownsDeadline(t *testing.T) {
	bothKinds(t, func(t *testing.T, limit func(ticker.Rate) pool.Limit) {
		s := newScenario(t, pool.Config[string]{Workers: 8, Limit: limit(perSecond(20)), MaxAttempts: 3},
			func(ctx context.Context, _ string, _ int) error { return scenarioWork(ctx, 300*time.Millisecond) })
		jobs := scenarioJobs("a", 100)
		s.submit(jobs...)
		left, err := s.Shutdown(within(t, time.Second))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 100, s.succeeded("a")+len(left))
		assert.Equal(t, slices.DeleteFunc(jobs, func(job string) bool { return s.resultOf(job) == nil }), left)
		assert.Zero(t, s.Stats().Failed)
	})
}

func TestAJobThatFailsDuringStopIsHandedBackIfItWouldHaveRunAgain(t *testing.T) {
	for name, c := range map[string]struct {
		maxAttempts int
		ordered     bool
		err         error
		back        bool
	}{
		"attempts left":          {10, false, errBroken, true},
		"attempts left, ordered": {10, true, errBroken, true},
		"permanent":              {10, false, pool.Permanent(errBroken), false},
		"plain failure":          {0, false, errBroken, false},
		"refused":                {0, false, pool.Throttled(errBroken, time.Second), true},
		"closed":                 {0, false, fmt.Errorf("next page: %w", pool.ErrClosed), true},
		"never twice, refused":   {1, false, pool.Throttled(errBroken, time.Second), false},
		"never twice, closed":    {1, false, pool.ErrClosed, false},
		"never twice, requeued":  {1, false, pool.Requeue(errBroken, 0), true},
	} {
		scenarioCase(t, name, func(t *testing.T) {
			cfg := pool.Config[string]{Workers: 1, MaxAttempts: c.maxAttempts, Keys: pool.Keys[string]{Of: firstLetter, Ordered: c.ordered}}
			s := newScenario(t, cfg, func(context.Context, string, int) error {
				time.Sleep(time.Second)
				return c.err
			})
			s.submit("a1", "a2", "a3")
			synctest.Wait()
			left, err := s.Stop(within(t, time.Minute))
			require.NoError(t, err)
			if c.back {
				assert.Equal(t, []string{"a1", "a2", "a3"}, left)
				assert.ErrorIs(t, s.resultOf("a1"), errScenarioPending)
			} else {
				assert.Equal(t, []string{"a2", "a3"}, left)
				assert.ErrorIs(t, s.resultOf("a1"), c.err)
			}
		})
	}
}

func TestAPageWhoseLinksShutdownRefusesIsHandedBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s scenario
		s = newScenario(t, pool.Config[string]{Workers: 1}, func(ctx context.Context, job string, _ int) error {
			time.Sleep(time.Second)
			return s.Submit(ctx, job+"/link")
		})
		s.submit("page")
		left, err := s.Shutdown(within(t, time.Minute))
		require.Error(t, err)
		assert.Equal(t, []string{"page"}, left)
		assert.Len(t, s.startsOf("page"), 1)
	})
}

func TestErrClosedFromAHandlerOfAnOpenPoolIsAPlainFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 1}, scenarioOutage(time.Hour, pool.ErrClosed))
		s.submit("a")
		s.finishWithin(time.Second)
		assert.ErrorIs(t, s.resultOf("a"), pool.ErrClosed)
	})
}

func TestAJobThatIsCutOffIsHandedBackUnlessItsResultIsFinal(t *testing.T) {
	for name, c := range map[string]struct {
		maxAttempts int
		result      func() error
		reported    error // errScenarioPending if it is handed back
	}{
		"cancelled":             {0, func() error { return context.Canceled }, errScenarioPending},
		"any error":             {3, func() error { return errBroken }, errScenarioPending},
		"nil":                   {3, func() error { return nil }, nil},
		"permanent":             {3, func() error { return pool.Permanent(errBroken) }, errBroken},
		"panic":                 {3, func() error { panic(errBroken) }, errBroken},
		"never twice":           {1, func() error { return errBroken }, errBroken},
		"never twice, requeued": {1, func() error { return pool.Requeue(errBroken, 0) }, errScenarioPending},
	} {
		for ending, end := range handbackEndings {
			scenarioCase(t, ending+"/"+name, func(t *testing.T) {
				cfg := pool.Config[string]{Workers: 1, MaxAttempts: c.maxAttempts, OnDone: func(string, error) { time.Sleep(100 * time.Millisecond) }}
				s := newScenario(t, cfg, func(ctx context.Context, _ string, _ int) error {
					_ = scenarioWork(ctx, time.Hour)
					time.Sleep(100 * time.Millisecond)
					return c.result()
				})
				s.submit("a")
				synctest.Wait()
				left, _ := end(s.Pool, within(t, time.Second))
				assert.ErrorIs(t, s.resultOf("a"), c.reported)
				if errors.Is(c.reported, errScenarioPending) {
					assert.Equal(t, []string{"a"}, left)
					assert.Equal(t, 1100*time.Millisecond, s.Now())
				} else {
					assert.Empty(t, left)
					assert.Equal(t, 1200*time.Millisecond, s.Now(), "OnDone is waited for")
				}
			})
		}
	}
}

func TestAHandlerThatIgnoresItsContextIsHandedBackAndItsLateResultLogged(t *testing.T) {
	for ending, end := range handbackEndings {
		scenarioCase(t, ending, func(t *testing.T) {
			logged := captureLog(t)
			s := newScenario(t, pool.Config[string]{Workers: 1}, func(context.Context, string, int) error {
				time.Sleep(time.Minute)
				return errBroken
			})
			s.submit("a")
			synctest.Wait()
			left, err := end(s.Pool, within(t, time.Second))
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, []string{"a"}, left)
			assert.Equal(t, 1250*time.Millisecond, s.Now())

			scenarioSleep(time.Minute)
			assert.ErrorIs(t, s.resultOf("a"), errScenarioPending)
			assert.Contains(t, logged.String(), errBroken.Error())
			left, _ = s.Stop(within(t, time.Second))
			assert.Empty(t, left, "handed back twice")
		})
	}
}

func TestAJobThatMustNotRepeatIsNotHandedBackWhileItRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 1, MaxAttempts: 1}, sleepFor(time.Minute))
		s.submit("begun", "waiting")
		left, _ := s.Shutdown(within(t, time.Second))
		assert.Equal(t, []string{"waiting"}, left)
		scenarioSleep(time.Minute)
		assert.NoError(t, s.resultOf("begun"))
	})
}

func TestMapWaitsForTheRealResultOfAnItemThatIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results, err := pool.Map(within(t, time.Second), upTo(1), func(context.Context, int) (string, error) {
			time.Sleep(time.Minute)
			return "late", nil
		}, pool.Config[int]{Workers: 1})
		require.NoError(t, err)
		got := slices.Collect(results)
		require.Len(t, got, 1)
		assert.NoError(t, got[0].Err)
		assert.Equal(t, "late", got[0].Out)
	})
}

func TestShutdownHandsBackAPausedKeysJobsAndEndsThePoolsPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 1, Keys: pool.Keys[string]{Of: firstLetter}}, nil)
		s.Pause()
		s.PauseKey("s")
		s.submit("suspended", "active")
		left, err := s.Shutdown(within(t, time.Hour))
		assert.Error(t, err)
		assert.Equal(t, []string{"suspended"}, left)
		assert.Empty(t, s.startsOf("suspended"))
		assert.NoError(t, s.resultOf("active"))
		assert.Zero(t, s.Now())
	})
}

func TestWaitIdleReturnsOnceAllThatIsLeftFallsDueAfterItsDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		jobs []string
		took time.Duration
	}{
		"nothing else":         {nil, 0},
		"a job that runs":      {[]string{"good"}, time.Second},
		"a job that backs off": {[]string{"bad"}, time.Second},
		"one of each":          {[]string{"bad", "good"}, 2 * time.Second},
	} {
		scenarioCase(t, name, func(t *testing.T) {
			cfg := pool.Config[string]{Workers: 1, MaxAttempts: 2, Backoff: fixedBackoff(time.Hour)}
			s := newScenario(t, cfg, func(_ context.Context, job string, _ int) error {
				if time.Sleep(time.Second); job == "bad" {
					return errBroken
				}
				return nil
			})
			require.NoError(t, s.SubmitAt(t.Context(), "tomorrow", time.Now().Add(24*time.Hour)))
			s.submit(c.jobs...)
			assert.ErrorIs(t, s.WaitIdle(within(t, 20*time.Second)), context.DeadlineExceeded)
			assert.Equal(t, c.took, s.Now())
		})
	}
}

func TestABatchDoesNotWaitForMoreJobsWhileSomeoneIsInWaitIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newBatchScenario(t, pool.BatchConfig[string]{MaxSize: 100, MaxWait: 30 * time.Second}, pool.Config[string]{Workers: 1}, nil)
		s.submit(scenarioJobs("a", 7)...)
		s.finishWithin(20 * time.Second)
		s.submit("afterwards")
		scenarioSleep(time.Minute)
		assert.Equal(t, []int{7, 1}, s.sizes())
		assert.Equal(t, ms(0, 30_000), s.Times())
	})
}
