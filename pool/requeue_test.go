package pool_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// answering is a handler that gives the named job the errors in turn, and then nil. Other jobs succeed.
func answering(name string, errs ...error) func(context.Context, string, int) error {
	return func(_ context.Context, job string, attempt int) error {
		if job != name || attempt > len(errs) {
			return nil
		}
		return errs[attempt-1]
	}
}

func TestRequeueIsNeverNilAndMatchesItsCause(t *testing.T) {
	assert.EqualError(t, pool.Requeue(nil, -time.Second), "requeued for 0s")
	assert.EqualError(t, pool.Requeue(errBroken, time.Second), "requeued for 1s: broken")
	assert.ErrorIs(t, pool.Requeue(errBroken, 0), errBroken)
}

func TestRequeueSpendsNoAttemptAndDoesNotAskBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked []int
		r := newRig(t, pool.Config[string]{Workers: 1, MaxAttempts: 2, Backoff: func(_ string, attempt int, _ error) time.Duration {
			asked = append(asked, attempt)
			return time.Minute
		}}, answering("a",
			pool.Requeue(nil, time.Second), errBroken, fmt.Errorf("wrapped: %w", pool.Requeue(errBroken, 2*time.Second)), pool.Requeue(nil, -1), errBroken))
		r.submit("a")
		r.wait()
		assert.Equal(t, ms(0, 1000, 61_000, 63_000, 63_000), r.Times())
		assert.Equal(t, []int{1}, asked)
		assert.Same(t, errBroken, r.results["a"])
		assert.Equal(t, int64(4), r.Stats().Retried)
	})
}

func TestARequeuedJobWaitsWithoutAWorkerAndPaysEveryLimitAgain(t *testing.T) {
	bothKinds(t, func(t *testing.T, limit func(ticker.Rate) pool.Limit) {
		quota := meter(t, ticker.Per(1, 24*time.Hour), 10)
		r := newRig(t, pool.Config[string]{Workers: 1, Limit: limit(perSecond(1)), Quotas: []pool.Quota[string]{{Limiter: quota}}},
			answering("a", pool.Requeue(nil, time.Minute), pool.Requeue(nil, 0)))
		r.submitTogether("a", "b")
		s := r.statsAfter(30 * time.Second)
		assert.Equal(t, []int{0, 1, 0}, []int{s.Waiting, s.Delayed, s.Running})
		r.wait()
		assert.Equal(t, map[string][]time.Duration{"a": ms(0, 60_000, 61_000), "b": ms(1000)}, r.attempts)
		left, _ := quota.Remaining()
		assert.Equal(t, 6, left)
	})
}

func TestARequeuedJobGoesToTheBackUnlessItsKeyIsOrdered(t *testing.T) {
	for ordered, want := range map[bool][]string{false: {"a1", "a2", "a1", "a1"}, true: {"a1", "a1", "a1", "a2"}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, pool.Config[string]{Workers: 1, Keys: pool.Keys[string]{Of: firstLetter, Ordered: ordered}},
				answering("a1", pool.Requeue(nil, 0), pool.Requeue(nil, time.Second)))
			r.submitTogether("a1", "a2")
			r.wait()
			assert.Equal(t, want, r.order)
		})
	}
}

func TestPermanentWinsOverRequeue(t *testing.T) {
	for _, err := range []error{
		pool.Permanent(pool.Requeue(errBroken, 0)),
		pool.Requeue(pool.Permanent(errBroken), 0),
		errors.Join(pool.Requeue(nil, 0), pool.Permanent(errBroken)),
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, pool.Config[string]{Workers: 1, MaxAttempts: 3, Breaker: hairTrigger}, answering("a", err))
			r.oneByOne("a")
			assert.Len(t, r.order, 1)
			assert.ErrorIs(t, r.results["a"], errBroken)
			assert.Zero(t, r.Stats().BreakersOpen)
		})
	}
}

func TestRequeueCountsTowardTheBreakerUnlessItsErrorIsNilOrThrottled(t *testing.T) {
	for cause, want := range map[error][]time.Duration{errBroken: ms(0, 1000), nil: ms(0, 0), pool.Throttled(errBroken, time.Millisecond): ms(0, 1)} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, pool.Config[string]{Workers: 1, Breaker: hairTrigger}, answering("a", pool.Requeue(cause, 0)))
			r.oneByOne("a")
			assert.Equal(t, want, r.Times())
			assert.NoError(t, r.results["a"])
		})
	}
}

func TestARequeuedRefusalHoldsItsKeyAndCostsTheJobNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refusal := pool.Requeue(pool.Throttled(errBroken, time.Minute), 0)
		r := newRig(t, pool.Config[string]{Workers: 1, Keys: pool.Keys[string]{Of: firstLetter}}, answering("a1", refusal, refusal))
		r.submitTogether("a1", "a2", "b")
		r.statsAfter(time.Second)
		assert.Equal(t, 59*time.Second, maps.Collect(r.KeyStats())["a"].HeldFor)
		r.wait()
		assert.Equal(t, map[string][]time.Duration{"a1": ms(0, 60_000, 120_000), "a2": ms(60_000), "b": ms(0)}, r.attempts)
		assert.Equal(t, int64(3), r.Stats().Succeeded)
	})
}

func TestMaxAgeBoundsRequeue(t *testing.T) {
	for _, wait := range []time.Duration{4 * time.Second, math.MaxInt64} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, pool.Config[string]{Workers: 1, MaxAge: 10 * time.Second}, func(context.Context, string, int) error {
				return pool.Requeue(errBroken, wait)
			})
			r.oneByOne("a")
			assert.Equal(t, 10*time.Second, r.Now())
			assert.Len(t, r.order, 1+int(10*time.Second/wait))
			assert.ErrorIs(t, r.results["a"], pool.ErrExpired)
			assert.ErrorIs(t, r.results["a"], errBroken)
		})
	}
}

func TestTheResultOfARequeuedJobDoesNotRequeueItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := newPool(t, func(context.Context, string) error { return pool.Requeue(errBroken, time.Hour) },
			pool.Config[string]{Workers: 1, MaxAge: time.Second})
		outer := newRig(t, pool.Config[string]{Workers: 1}, func(ctx context.Context, job string, _ int) error { return inner.Do(ctx, job) })
		outer.submit("a")
		assert.Equal(t, int64(1), outer.statsAfter(time.Second).Failed)
	})
}

func TestStopHandsBackAJobThatAsksForRequeue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 3, MaxAttempts: 3}, func(_ context.Context, job string, _ int) error {
			if time.Sleep(time.Second); job == "retry" {
				return errBroken
			}
			return pool.Requeue(errBroken, 0)
		})
		r.submit("requeue", "retry")
		called := background(func() error { return r.Do(bg, "called") })
		r.submit("waiting")
		assert.Equal(t, []string{"requeue", "retry", "waiting"}, must(r.Stop(bg)))
		assert.ErrorIs(t, <-called, pool.ErrClosed)
		assert.Empty(t, r.results)
		s := r.Stats()
		assert.Equal(t, []int64{4, 0, 4, 0}, []int64{s.Accepted, s.Failed, s.Withdrawn, s.Retried})
	})
}

func TestShutdownRequeuesUntilItsDeadlineIsTooNear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		again := pool.Requeue(nil, 4*time.Second)
		r := newRig(t, pool.Config[string]{Workers: 1, Keys: pool.Keys[string]{Of: firstLetter, Ordered: true}}, answering("a1", again, again, again))
		r.submitTogether("a1", "a2", "b")
		left, err := r.Shutdown(within(t, 10*time.Second))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []string{"a1", "a2"}, left, "nothing overtakes it")
		assert.Equal(t, map[string][]time.Duration{"a1": ms(0, 4000, 8000), "b": ms(0)}, r.attempts)
		assert.Equal(t, 8*time.Second, r.Now())
	})
}

func TestRequeueInABatchAppliesToEachJobThatFailed(t *testing.T) {
	again := pool.Requeue(errBroken, time.Second)
	for name, c := range map[string]struct {
		err  error
		want string
	}{
		"the whole batch": {again, "1000 [a b c] 1"},
		"one job":         {pool.PerJob([]error{nil, again, errBroken}), "1000 [b] 1"},
		"around PerJob":   {pool.Requeue(pool.PerJob([]error{nil, errBroken, pool.Permanent(errBroken)}), time.Second), "1000 [b] 1"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, ran := recordedBatches(t, pool.BatchConfig[string]{MaxSize: 3}, pool.Config[string]{}, func([]string) (err error) {
					err, c.err = c.err, nil
					return err
				})
				runAll(p, "a", "b", "c")
				assert.Equal(t, []string{"0 [a b c] 1", c.want}, *ran)
			})
		})
	}
}

func TestAJobRequeuedWithItsBatchExpiresWithItsOwnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errOther, results := errors.New("other"), map[string]error{}
		p, _ := recordedBatches(t, pool.BatchConfig[string]{MaxSize: 2},
			pool.Config[string]{MaxAge: time.Second, OnDone: func(job string, err error) { results[job] = err }},
			func([]string) error { return pool.Requeue(pool.PerJob([]error{errBroken, errOther}), time.Hour) })
		runAll(p, "a", "b")
		assert.ErrorIs(t, results["a"], errBroken)
		assert.ErrorIs(t, results["b"], errOther)
	})
}

func TestARequeuedJobMergesWithANewerOneAndKeepsItsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Config[string]{Workers: 2, Coalesce: pool.Coalesce[string]{ID: firstLetter}}, func(_ context.Context, job string, _ int) error {
			if time.Sleep(time.Second); job == "a1" {
				return pool.Requeue(nil, time.Minute)
			}
			return errBroken
		})
		r.submit("a1")
		synctest.Wait()
		r.oneByOne("a2")
		assert.Equal(t, map[string][]time.Duration{"a1": ms(0), "a2": ms(61_000)}, r.attempts)
		assert.Equal(t, map[string]error{"a2": errBroken}, r.results)
	})
}
