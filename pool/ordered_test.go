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

var orderedKeys = pool.Keys[string]{Of: firstLetter, Ordered: true}

func TestAnOrderedKeyWaitsForARetryAndOtherKeysDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 8, MaxAttempts: 3, Backoff: fixedBackoff(time.Minute), Keys: orderedKeys},
			func(_ context.Context, job string, attempt int) error {
				if time.Sleep(time.Second); job == "a1" && attempt < 3 {
					return errBroken
				}
				return nil
			})
		r.submit("a1", "a2", "b1", "b2")
		r.wait()
		assert.Equal(t, map[string][]time.Duration{"a1": ms(0, 61_000, 122_000), "a2": ms(123_000), "b1": ms(0), "b2": ms(1000)}, r.attempts)
	})
}

func TestTheNextOrderedJobWaitsForOnDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 8, Keys: orderedKeys, OnDone: func(string, error) { time.Sleep(time.Second) }}, throttleOnce("a2", time.Minute))
		r.submit("a1", "a2", "a3", "a4")
		r.wait()
		assert.Equal(t, ms(0, 1000, 61_000, 62_000, 63_000), r.Times())
	})
}

func TestTheNextOrderedJobWaitsForTheOnDoneOfOneThatExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{
			Workers: 8, MaxAttempts: 2, Backoff: fixedBackoff(time.Hour), MaxAge: time.Minute, Keys: orderedKeys,
			OnDone: func(string, error) { time.Sleep(time.Second) },
		}, answering("a1", errBroken))
		r.submit("a1")
		time.Sleep(30 * time.Second)
		r.submit("a2")
		r.wait()
		assert.Equal(t, ms(0, 61_000), r.Times())
	})
}

func TestOrderIsThatOfFallingDueAndPriorityRanksOnlyKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 8, Limit: pool.LeakyBucket(perSecond(1)), Priority: bangs, Keys: orderedKeys}, nil)
		r.Pause()
		require.NoError(t, r.SubmitAt(t.Context(), "a3", time.Now().Add(time.Second)))
		r.submit("a1", "a2!!", "b1!", "b2")
		time.Sleep(2 * time.Second)
		r.submit("a4!!!")
		r.Resume()
		r.wait()
		assert.Equal(t, []string{"b1!", "a1", "a2!!", "b2", "a3", "a4!!!"}, r.order)
	})
}

func TestRemovingAnOrderedRetryLetsTheNextJobGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, MaxAttempts: 2, Backoff: fixedBackoff(time.Hour), Keys: orderedKeys}, answering("a1", errBroken))
		r.submit("a1", "a2")
		time.Sleep(time.Second)
		r.Remove(func(job string) bool { return job == "a1" })
		r.wait()
		assert.Equal(t, ms(0, 1000), r.Times())
	})
}

func TestWhenShutdownHandsBackAnOrderedJobThoseBehindItGoToo(t *testing.T) {
	for _, failsBeforeShutdown := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, pool.Config[string]{Workers: 2, MaxAttempts: 2, Backoff: fixedBackoff(time.Hour), Keys: orderedKeys}, answering("a1", errBroken))
			r.Pause()
			r.submit("a1", "b1", "a2", "b2", "a3")
			require.NoError(t, r.SubmitAt(t.Context(), "a4", time.Now().Add(time.Second)))
			if failsBeforeShutdown {
				r.Resume()
				synctest.Wait()
			}
			left, _ := r.Shutdown(within(t, time.Minute))
			assert.Equal(t, []string{"a1", "a2", "a3", "a4"}, left)
			assert.ElementsMatch(t, []string{"a1", "b1", "b2"}, r.order)
			assert.Zero(t, r.Now())
		})
	}
}

func TestBlockedSubmittersOfAnOrderedKeyKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 1, Capacity: 1, Priority: bangs, Keys: orderedKeys}, nil)
		r.Pause()
		jobs := []string{"a1", "a2", "a3!", "a4!!"}
		for _, job := range jobs {
			background(func() error { return r.Submit(t.Context(), job) })
		}
		r.Resume()
		r.wait()
		assert.Equal(t, jobs, r.order)
	})
}
