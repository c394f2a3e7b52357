package pool_test

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func capsSlots(t *testing.T, size int) *ticker.Slots {
	slots, err := ticker.NewSlots(func(string) int { return size })
	require.NoError(t, err)
	return slots
}

func capsConfig(workers int, slots ticker.Semaphore) pool.Config[string] {
	return pool.Config[string]{Workers: workers, Caps: []pool.Cap[string]{{Slots: slots}}}
}

// capsTake takes n shared slots, and fails the test unless they are free within a few seconds.
func capsTake(t *testing.T, slots ticker.Semaphore, n int) (release func()) {
	t.Helper()
	_, release, err := slots.Acquire(within(t, 5*time.Second), "", n)
	require.NoError(t, err, "the slots are not free")
	return release
}

type capsSemaphoreFunc func(ctx context.Context, key string, n int) (<-chan struct{}, func(), error)

func (f capsSemaphoreFunc) Acquire(ctx context.Context, key string, n int) (<-chan struct{}, func(), error) {
	return f(ctx, key, n)
}

func TestACapBoundsWhatRunsAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		cap  pool.Cap[string]
		want []time.Duration
	}{
		"shared":  {pool.Cap[string]{}, ms(0, 0, 1000, 1000, 2000, 2000)},
		"per key": {pool.Cap[string]{PerKey: true}, ms(0, 0, 0, 0, 1000, 1000)},
		"by cost": {pool.Cap[string]{Cost: func(string) int { return 2 }}, ms(0, 1000, 2000, 3000, 4000, 5000)},
		"one kind of job": {
			pool.Cap[string]{Cost: func(job string) int { return 2 * strings.Count(job, "a") }}, ms(0, 0, 10, 10, 1000, 2000),
		},
	} {
		scenarioCase(t, name, func(t *testing.T) {
			c.cap.Slots = capsSlots(t, 2)
			s := newScenario(t, pool.Config[string]{Workers: 8, Keys: pool.Keys[string]{Of: firstLetter}, Caps: []pool.Cap[string]{c.cap}}, sleepFor(time.Second))
			s.submit("a1", "a2", "a3", "b1", "b2", "b3")
			s.finishWithin(time.Minute)
			assert.Equal(t, c.want, s.Times())
		})
	}
}

func TestPoolsThatShareSlotsKeepToThemAndBothGetOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int64
		handle := func(ctx context.Context, _ string, _ int) error {
			assert.LessOrEqual(t, running.Add(1), int64(2))
			defer running.Add(-1)
			return scenarioWork(ctx, time.Second)
		}
		cfg := capsConfig(4, capsSlots(t, 2))
		a, b := newScenario(t, cfg, handle), newScenario(t, cfg, handle)
		a.submit(scenarioJobs("a", 50)...)
		b.submit(scenarioJobs("b", 50)...)
		scenarioSleep(20 * time.Second)
		assert.Equal(t, 40, a.succeeded("")+b.succeeded(""))
		assert.GreaterOrEqual(t, min(a.succeeded(""), b.succeeded("")), 10)
	})
}

func TestAJobWaitsForSlotsWithoutAWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots := capsSlots(t, 1)
		release := capsTake(t, slots, 1)
		s := newScenario(t, pool.Config[string]{
			Workers: 1, Keys: pool.Keys[string]{Of: firstLetter},
			Caps: []pool.Cap[string]{{Slots: slots, Cost: func(job string) int { return strings.Count(job, "capped") }}},
		}, nil)
		s.submit("capped", "free")
		scenarioSleep(time.Minute)
		release()
		s.finishWithin(time.Second)
		assert.Equal(t, ms(10), s.startsOf("free"), "as soon as the slots are seen to be short")
		assert.Equal(t, ms(60_000), s.startsOf("capped"))
	})
}

func TestASlotComesBackHoweverItsAttemptEnds(t *testing.T) {
	for name, end := range map[string]func() error{
		"success":  func() error { return nil },
		"retry":    func() error { return errBroken },
		"requeued": func() error { return pool.Requeue(nil, time.Hour) },
		"refused":  func() error { return pool.Throttled(errBroken, time.Hour) },
		"panic":    func() error { panic(errBroken) },
		"Goexit": func() error {
			runtime.Goexit()
			return nil
		},
	} {
		scenarioCase(t, name, func(t *testing.T) {
			slots := capsSlots(t, 1)
			cfg := capsConfig(2, slots)
			cfg.MaxAttempts, cfg.Backoff = 2, fixedBackoff(time.Hour)
			s := newScenario(t, cfg, func(context.Context, string, int) error { return end() })
			s.submit("a", "b")
			synctest.Wait()
			require.NotEmpty(t, s.Times())
			capsTake(t, slots, 1)()
		})
	}
}

func TestASlotComesBackWhenItsJobLeaves(t *testing.T) {
	for name, leave := range map[string]func(s scenario, cancel func()){
		"the caller leaves": func(_ scenario, cancel func()) { cancel() },
		"Remove":            func(s scenario, _ func()) { s.Remove(func(string) bool { return true }) },
		"Stop":              func(s scenario, _ func()) { _, _ = s.Stop(within(s.t, time.Second)) },
		"Shutdown":          func(s scenario, _ func()) { _, _ = s.Shutdown(within(s.t, time.Second)) },
	} {
		for _, when := range []string{"waiting", "being granted", "running"} {
			scenarioCase(t, name+"/"+when, func(t *testing.T) {
				slots := capsSlots(t, 1)
				release := capsTake(t, slots, 1)
				s := newScenario(t, capsConfig(1, slots), func(ctx context.Context, _ string, _ int) error { return scenarioWork(ctx, 2*time.Second) })
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				background(func() error { return s.Do(ctx, "a") })
				if when != "waiting" {
					release()
				}
				if when == "running" {
					synctest.Wait()
				}
				leave(s, cancel)
				release()
				synctest.Wait()
				capsTake(t, slots, 1)()
			})
		}
	}
}

func TestSlotsAreNotKeptWhileAJobWaitsLongForSomethingElse(t *testing.T) {
	hourly := ticker.Per(1, time.Hour)
	for name, slow := range map[string]func(t *testing.T, cfg *pool.Config[string]){
		"the rate": func(_ *testing.T, cfg *pool.Config[string]) { cfg.Limit = pool.LeakyBucket(hourly) },
		"a token":  func(_ *testing.T, cfg *pool.Config[string]) { cfg.Limit = pool.TokenBucket(hourly, 1) },
		"a quota": func(t *testing.T, cfg *pool.Config[string]) {
			cfg.Quotas = []pool.Quota[string]{{Limiter: scenarioMeter(t, hourly, 1)}}
		},
		"a worker": func(_ *testing.T, cfg *pool.Config[string]) { cfg.Workers = 1 },
		"another cap": func(t *testing.T, cfg *pool.Config[string]) {
			cfg.Caps = append(cfg.Caps, pool.Cap[string]{Slots: capsSlots(t, 1)})
		},
	} {
		scenarioCase(t, name, func(t *testing.T) {
			slots := capsSlots(t, 2)
			cfg := capsConfig(2, slots)
			slow(t, &cfg)
			s := newScenario(t, cfg, sleepFor(time.Hour))
			s.submit("running", "waiting")
			scenarioSleep(time.Minute)
			capsTake(t, slots, 1)()
			s.finishWithin(2 * time.Hour)
			assert.Equal(t, 2, s.succeeded(""))
		})
	}
}

func TestALostSlotCancelsTheAttemptWhichIsNotCounted(t *testing.T) {
	for maxAttempts, want := range map[int]int{0: 4, 2: 4, 1: 1} {
		scenarioCase(t, strconv.Itoa(maxAttempts), func(t *testing.T) {
			var granted, released atomic.Int64
			cfg := capsConfig(1, capsSemaphoreFunc(func(context.Context, string, int) (<-chan struct{}, func(), error) {
				granted.Add(1)
				lost := make(chan struct{})
				lease := time.AfterFunc(time.Minute, func() { close(lost) })
				return lost, sync.OnceFunc(func() {
					lease.Stop()
					released.Add(1)
				}), nil
			}))
			cfg.MaxAttempts = maxAttempts
			s := newScenario(t, cfg, func(ctx context.Context, _ string, attempt int) error {
				if attempt == 4 {
					return nil
				}
				return scenarioWork(ctx, time.Hour)
			})
			s.submit("a")
			s.finishWithin(10 * time.Minute)
			synctest.Wait()
			assert.Len(t, s.startsOf("a"), want)
			assert.Equal(t, want == 4, s.resultOf("a") == nil)
			assert.Equal(t, granted.Load(), released.Load())
		})
	}
}

func TestJobsWaitOutAnUnavailableSemaphoreAndSpendNoAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots, outage := capsSlots(t, 1), scenarioOutage(time.Minute, fmt.Errorf("dial: %w", ticker.ErrUnavailable))
		var asked atomic.Int64
		cfg := capsConfig(2, capsSemaphoreFunc(func(ctx context.Context, key string, n int) (<-chan struct{}, func(), error) {
			if err := outage(ctx, key, n); err != nil && asked.Add(1) < 1000 {
				return nil, nil, err
			}
			return slots.Acquire(ctx, key, n)
		}))
		cfg.MaxAttempts = 1
		s := newScenario(t, cfg, nil)
		s.submit("a", "b", "c")
		s.finishWithin(70 * time.Second)
		assert.Equal(t, 3, s.succeeded(""))
		assert.GreaterOrEqual(t, s.Times()[0], time.Minute)
	})
}

func TestAJobThatCanNeverHaveItsSlotsEndsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots := capsSlots(t, 2)
		cfg := capsConfig(2, capsSemaphoreFunc(func(ctx context.Context, key string, n int) (<-chan struct{}, func(), error) {
			if key == "p" {
				panic(errBroken)
			}
			return slots.Acquire(ctx, key, n)
		}))
		cfg.MaxAttempts, cfg.Keys.Of = 3, firstLetter
		cfg.Caps[0].PerKey, cfg.Caps[0].Cost = true, func(job string) int { return len(job) }
		s := newScenario(t, cfg, nil)
		s.submit("aaa", "p", "a")
		s.finishWithin(time.Minute)
		assert.ErrorIs(t, s.resultOf("aaa"), ticker.ErrTooLarge)
		assert.ErrorAs(t, s.resultOf("p"), new(*pool.PanicError))
		assert.NoError(t, s.resultOf("a"))
	})
}

func TestOnlyADoWhoseSlotsAreAllHeldByWaitingHandlersIsRefused(t *testing.T) {
	for _, c := range []struct{ slots, parents, refused int }{{1, 1, 1}, {2, 1, 0}, {3, 3, 1}} {
		scenarioCase(t, fmt.Sprintf("%d of %d", c.parents, c.slots), func(t *testing.T) {
			var s scenario
			s = newScenario(t, capsConfig(8, capsSlots(t, c.slots)), func(ctx context.Context, job string, _ int) error {
				if job[0] == 'c' {
					return nil
				}
				time.Sleep(time.Duration(job[1]) * time.Millisecond)
				return s.Do(ctx, "child of "+job)
			})
			parents := scenarioJobs("p", c.parents)
			s.submit(parents...)
			s.finishWithin(time.Minute)
			assert.Equal(t, c.parents-c.refused, s.succeeded("p"))
			if c.refused > 0 {
				assert.ErrorIs(t, s.resultOf(parents[c.parents-1]), pool.ErrFull)
			}
		})
	}
}
