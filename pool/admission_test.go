package pool_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

func TestJobsForTomorrowDoNotHoldUpJobsForNow(t *testing.T) {
	for name, c := range map[string]struct{ capacity, delayed int }{
		"as many as the default Capacity": {0, 1024},
		"more than that":                  {0, 5000},
		"Capacity is set":                 {1024, 1024},
	} {
		scenarioCase(t, name, func(t *testing.T) {
			s := newScenario(t, pool.Config[string]{Workers: 4, Capacity: c.capacity, Limit: pool.LeakyBucket(perSecond(10))}, nil)
			ctx := within(t, time.Second)
			for _, job := range scenarioJobs("tomorrow", c.delayed) {
				require.NoError(t, s.SubmitAt(ctx, job, time.Now().Add(24*time.Hour)), job)
			}
			s.offer(scenarioJobs("now", 20)...)
			scenarioSleep(2 * time.Second)
			assert.Equal(t, 20, s.succeeded("now"))
		})
	}
}

func TestDelayedJobsTakeNoDefaultRoomUntilTheyAreDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 1}, nil)
		s.Pause()
		for _, job := range scenarioJobs("later", 2000) {
			require.NoError(t, s.TrySubmitAt(t.Context(), job, time.Now().Add(time.Hour)))
		}
		s.submit(scenarioJobs("now", 1024)...)
		require.ErrorIs(t, s.TrySubmit(t.Context(), "extra"), pool.ErrFull)
		s.Remove(func(job string) bool { return job[0] == 'n' })
		scenarioSleep(time.Hour)
		assert.ErrorIs(t, s.TrySubmit(t.Context(), "extra"), pool.ErrFull)
	})
}

func TestRetriesTakeDefaultRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 1, MaxAttempts: 2, Backoff: fixedBackoff(time.Hour)}, scenarioOutage(time.Hour, errBroken))
		s.offer(scenarioJobs("a", 5000)...)
		accepted := s.Stats().Accepted
		assert.GreaterOrEqual(t, accepted, int64(1024))
		assert.LessOrEqual(t, accepted, int64(2*1024+1))
	})
}

func TestACrawlerFetchesEveryPageThatItsHandlerSubmits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s scenario
		s = newScenario(t, pool.Config[string]{Workers: 8}, func(ctx context.Context, job string, _ int) error {
			if time.Sleep(10 * time.Millisecond); job == "index" {
				for _, page := range scenarioJobs("page", 6000) {
					if err := s.Submit(ctx, page); err != nil {
						return err
					}
				}
			}
			return nil
		})
		s.submit("index")
		s.finishWithin(time.Minute)
		assert.Equal(t, 6000, s.succeeded("page"))
	})
}

func TestWithoutACapacityTheBoundIsAMillionJobs(t *testing.T) {
	if testing.Short() {
		t.Skip("holds a million jobs")
	}
	synctest.Test(t, func(t *testing.T) {
		tomorrow := time.Now().Add(24 * time.Hour)
		var p *pool.Pool[int]
		p = newPool(t, func(ctx context.Context, _ int) error {
			for i := range 1_000_100 {
				if err := p.SubmitAt(ctx, i, tomorrow); err != nil {
					return err
				}
			}
			return nil
		}, pool.Config[int]{Workers: 1})
		require.ErrorIs(t, p.Do(within(t, time.Minute), 0), pool.ErrFull)
		require.InDelta(t, 1_000_000, p.Stats().Delayed, 1)
		_ = p.TrySubmitAt(t.Context(), 0, tomorrow) // in the place of the job that ran
		assert.ErrorIs(t, p.SubmitAt(within(t, time.Minute), 0, tomorrow), context.DeadlineExceeded)
	})
}

func TestAPausedKeyThatFillsThePoolDoesNotHoldUpAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 4, Keys: pool.Keys[string]{Of: firstLetter}}, sleepFor(10*time.Millisecond))
		s.PauseKey("p")
		s.offer(scenarioJobs("paused", 1100)...)
		s.offer(scenarioJobs("other", 100)...)
		scenarioSleep(300 * time.Millisecond)
		assert.Equal(t, 100, s.succeeded("other"))
	})
}

func TestAStuckKeyThatFillsThePoolLeavesTheRateToOthers(t *testing.T) {
	for name, c := range map[string]struct {
		cfg   pool.Config[string]
		takes time.Duration
	}{
		"behind a breaker": {pool.Config[string]{Breaker: pool.Breaker{Failures: 5}}, 0},
		"at its workers":   {pool.Config[string]{Keys: pool.Keys[string]{Workers: 2}}, time.Hour},
	} {
		scenarioCase(t, name, func(t *testing.T) {
			c.cfg.Workers, c.cfg.MaxAttempts, c.cfg.Limit, c.cfg.Keys.Of = 8, 10, pool.LeakyBucket(perSecond(100)), firstLetter
			s := newScenario(t, c.cfg, func(_ context.Context, job string, _ int) error {
				if job[0] == 'o' {
					return nil
				}
				_ = scenarioWork(t.Context(), c.takes)
				return errBroken
			})
			s.offer(scenarioJobs("stuck", 2000)...)
			scenarioSleep(time.Second)
			s.offer(scenarioJobs("other", 1000)...)
			scenarioSleep(10500 * time.Millisecond)
			assert.Equal(t, 1000, s.succeeded("other"))
		})
	}
}

func TestManyPausedKeysLeaveRoomForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 1, Keys: pool.Keys[string]{Of: firstLetter}}, sleepFor(time.Second))
		for _, key := range "abcdefghijklmnopqrst" {
			s.PauseKey(string(key))
			s.offer(scenarioJobs(string(key), 2000)...)
		}
		s.submit(scenarioJobs("z", 10)...)
		scenarioSleep(10 * time.Second)
		assert.Equal(t, 10, s.succeeded("z"))
	})
}

func TestAPoolNeverHoldsMoreThanTwiceItsCapacity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		of := func(job string) string { return strings.Split(job, "/")[0] }
		s := newScenario(t, pool.Config[string]{Workers: 2, Capacity: 100, Keys: pool.Keys[string]{Of: of}}, sleepFor(time.Second))
		for _, key := range scenarioJobs("k", 300) {
			for _, job := range scenarioJobs(key+"/", 100) {
				if s.TrySubmit(t.Context(), job) != nil {
					break
				}
			}
		}
		assert.Greater(t, s.Stats().Accepted, int64(102))
		assert.LessOrEqual(t, s.Stats().Accepted, int64(202))
	})
}

func TestAFullPoolMakesNoExceptionForADelayedJobOrAFullKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 1, Capacity: 100, Keys: pool.Keys[string]{Of: firstLetter, Capacity: 5}}, nil)
		for _, key := range "abcdefghijklmnopqrst" {
			s.PauseKey(string(key))
			s.submit(scenarioJobs(string(key), 5)...)
		}
		assert.ErrorIs(t, s.TrySubmitAt(t.Context(), "z", time.Now().Add(time.Hour)), pool.ErrFull)
		assert.ErrorIs(t, s.TrySubmit(t.Context(), "a5"), pool.ErrKeyFull)
	})
}

func TestAPoolThatShedsKeepsToItsCapacity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 1, Shed: true, Keys: pool.Keys[string]{Of: firstLetter}}, nil)
		s.Pause()
		s.submit(scenarioJobs("a", 1024)...)
		s.submit("b")
		require.NoError(t, s.TrySubmitAt(t.Context(), "c", time.Now().Add(time.Hour)))
		synctest.Wait()
		assert.EqualValues(t, 2, s.Stats().Shed)
	})
}

func TestSubmitAllWaitsForRoomAndKeepsTheOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 1, Capacity: 3}, sleepFor(time.Second))
		jobs := scenarioJobs("a", 20)
		n, err := s.SubmitAll(within(t, time.Minute), jobs)
		require.NoError(t, err)
		assert.Equal(t, 20, n)
		s.finishWithin(time.Minute)
		assert.Equal(t, jobs, s.order)
	})
}

func TestSubmitAllAcceptsTheFirstNAndNoneAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 1, Capacity: 3, Priority: func(job string) int {
			if job == "bad" {
				panic(errBroken)
			}
			return 0
		}}, nil)
		s.Pause()
		for _, c := range []struct {
			jobs []string
			n    int
			err  error
		}{
			{nil, 0, nil},
			{[]string{"a", "bad", "x"}, 1, errBroken},
			{[]string{"b", "c", "y", "z"}, 2, context.DeadlineExceeded},
		} {
			n, err := s.SubmitAll(within(t, time.Second), c.jobs)
			assert.Equal(t, c.n, n)
			assert.ErrorIs(t, err, c.err)
		}
		_, err := s.Shutdown(within(t, time.Minute))
		require.NoError(t, err)
		assert.Equal(t, []string{"a", "b", "c"}, s.order)
		n, err := s.SubmitAll(t.Context(), []string{"late"})
		assert.Zero(t, n)
		assert.ErrorIs(t, err, pool.ErrClosed)
	})
}
