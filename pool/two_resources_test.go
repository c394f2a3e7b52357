package pool_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestACapThatWasShortOnceHasNoSayInTheSharesOfAQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots := capsSlots(t, 1)
		time.AfterFunc(time.Second, capsTake(t, slots, 1))
		s := newScenario(t, pool.Config[string]{
			Workers: 8, Capacity: 4000, Keys: pool.Keys[string]{Of: firstLetter},
			Quotas: []pool.Quota[string]{{Limiter: scenarioMeter(t, perSecond(100), 4), Cost: func(s string) int { return 1 + 3*strings.Count(s, "a") }}},
			Caps:   []pool.Cap[string]{{Slots: slots}},
		}, nil)
		s.submitTogether(append(scenarioJobs("a", 2000), scenarioJobs("b", 2000)...)...)
		scenarioSleep(5 * time.Second)
		a, b := s.succeeded("a"), s.succeeded("b")
		scenarioSleep(20 * time.Second)
		assert.InEpsilon(t, 250, s.succeeded("a")-a, 0.02)
		assert.InEpsilon(t, 1000, s.succeeded("b")-b, 0.02)
	})
}

func TestWithTwoShortResourcesAJobThatNeedsOnlyOneIsNotHeldUpByTheOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScenario(t, pool.Config[string]{
			Workers: 8, Keys: pool.Keys[string]{Of: func(s string) string { return s }},
			Quotas: []pool.Quota[string]{{Name: "tokens", Limiter: scenarioMeter(t, ticker.Per(1, time.Hour), 3), Cost: func(s string) int { return strings.Count(s, "a") }}},
			Caps:   []pool.Cap[string]{{Slots: capsSlots(t, 1)}},
		}, sleepFor(100*time.Millisecond))
		s.submitTogether(append(scenarioJobs("a", 50), scenarioJobs("b", 50)...)...)
		scenarioSleep(5300 * time.Millisecond)
		assert.EqualValues(t, 3, s.succeeded("a"))
		assert.EqualValues(t, 50, s.succeeded("b"))
		for _, key := range s.KeyStats() {
			assert.Equal(t, "quota tokens", key.WaitsFor)
		}
	})
}

func TestAnUrgentJobThatWaitsForOneCapCancelsNoFetchOfAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		plenty, taken := capsSlots(t, 100), capsSlots(t, 1)
		free := capsSemaphoreFunc(func(ctx context.Context, key string, n int) (<-chan struct{}, func(), error) {
			calls.Add(1)
			return plenty.Acquire(ctx, key, n)
		})
		defer capsTake(t, taken, 1)()
		urgent := func(s string) int { return strings.Count(s, "a") }
		s := newScenario(t, pool.Config[string]{
			Workers: 8, Priority: urgent, Keys: pool.Keys[string]{Of: firstLetter},
			Caps: []pool.Cap[string]{{Slots: free, Cost: func(s string) int { return 2 - urgent(s) }}, {Slots: taken, Cost: urgent}},
		}, nil)
		s.submitTogether("a")
		scenarioSleep(time.Second)
		s.submitTogether(scenarioJobs("b", 20)...)
		scenarioSleep(0)
		assert.EqualValues(t, 20, s.succeeded("b"))
		assert.LessOrEqual(t, calls.Load(), int64(2*20), "one for each job, and at most one more each time for the urgent one")
	})
}
