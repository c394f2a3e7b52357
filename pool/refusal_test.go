package pool_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

var errRefusalWithNoWait = pool.Throttled(errBroken, 0)

func TestAJobRefusedWithNoWaitBacksOffFromHalfASecondToAMinute(t *testing.T) {
	for name, refusal := range map[string]error{"plain": errRefusalWithNoWait, "requeued": pool.Requeue(errRefusalWithNoWait, 0)} {
		scenarioCase(t, name, func(t *testing.T) {
			s := newScenario(t, pool.Config[string]{Workers: 1}, func(_ context.Context, _ string, attempt int) error {
				if attempt <= 12 {
					return refusal
				}
				return nil
			})
			s.submit("a")
			s.finishWithin(time.Hour)
			starts := s.startsOf("a")
			require.Len(t, starts, 13)
			assert.LessOrEqual(t, starts[1], time.Second)
			for i := range 12 {
				require.GreaterOrEqual(t, starts[i+1]-starts[i], time.Second/2)
				require.LessOrEqual(t, starts[i+1]-starts[i], time.Minute)
			}
			assert.GreaterOrEqual(t, starts[12]-starts[11], 30*time.Second)
		})
	}
}

func TestRefusalsOfOneJobAfterAnotherHoldTheKeyTwiceAsLongEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 1, Keys: pool.Keys[string]{Of: firstLetter}}, func(_ context.Context, job string, _ int) error {
			if job[0] == 'a' {
				return errRefusalWithNoWait
			}
			return nil
		})
		s.submit(scenarioJobs("a", 100)...)
		scenarioSleep(10 * time.Minute)
		starts := s.Times()
		require.Less(t, len(starts), 25)
		require.Greater(t, len(starts), 12)
		assert.Positive(t, starts[2]-starts[1])
		for i := 3; i < len(starts); i++ {
			assert.Equal(t, min(2*(starts[i-1]-starts[i-2]), time.Minute), starts[i]-starts[i-1])
		}
		s.submit("b")
		synctest.Wait()
		assert.NoError(t, s.resultOf("b"))
	})
}

func TestRefusalsThatSayNothingOfTheKeyDoNotHoldIt(t *testing.T) {
	for name, c := range map[string]struct {
		workers int
		jobs    []string
		after   time.Duration
	}{
		"one job, again and again": {2, []string{"refused"}, 5 * time.Minute},
		"begun together":           {8, scenarioJobs("refused", 8), 20 * time.Millisecond},
		"successes between":        {1, []string{"refused1", "good1", "refused2", "good2", "refused3"}, 60 * time.Millisecond},
	} {
		scenarioCase(t, name, func(t *testing.T) {
			s := newScenario(t, pool.Config[string]{Workers: c.workers}, func(_ context.Context, job string, _ int) error {
				if time.Sleep(10 * time.Millisecond); job[0] == 'r' {
					return errRefusalWithNoWait
				}
				return nil
			})
			s.submit(c.jobs...)
			scenarioSleep(c.after)
			s.submit("newcomer")
			synctest.Wait()
			assert.Equal(t, []time.Duration{c.after}, s.startsOf("newcomer"))
		})
	}
}

func TestOneJobThatIsAlwaysRefusedDoesNotSlowAnAdaptingPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{Workers: 8, Limit: pool.LeakyBucket(perSecond(100)), AdaptRate: true}, func(_ context.Context, job string, _ int) error {
			if job == "refused" {
				return pool.Requeue(errRefusalWithNoWait, 0)
			}
			time.Sleep(100 * time.Millisecond)
			return nil
		})
		s.submit("refused")
		ctx := within(t, 10*time.Minute)
		for _, job := range scenarioJobs("a", 1000) {
			require.NoError(t, s.Do(ctx, job), job)
		}
	})
}
