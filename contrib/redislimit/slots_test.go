package redislimit_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/ticker"
)

var _ ticker.Semaphore = (*redislimit.Slots)(nil)

func sized(n int) func(string) int { return func(string) int { return n } }

func newSlots(t testing.TB, client redis.UniversalClient, size func(string) int) *redislimit.Slots {
	s, err := redislimit.NewSlots(client, "limit:", size)
	require.NoError(t, err)
	return s
}

// A hold is the result of an Acquire.
type hold struct {
	lost    <-chan struct{}
	release func()
	err     error
}

func (h hold) isLost() bool {
	select {
	case <-h.lost:
		return true
	default:
		return false
	}
}

func acquireLater(ctx context.Context, s *redislimit.Slots, key string, n int) <-chan hold {
	result := make(chan hold, 1)
	go func() {
		lost, release, err := s.Acquire(ctx, key, n)
		result <- hold{lost, release, err}
	}()
	return result
}

func mustAcquire(t *testing.T, s *redislimit.Slots, key string, n int) hold {
	t.Helper()
	h := <-acquireLater(t.Context(), s, key, n)
	require.NoError(t, h.err)
	return h
}

// handsOverPromptly passes a slot back and forth between two processes on the real clock.
func handsOverPromptly(t *testing.T, a, b redis.UniversalClient, key string) {
	t.Helper()
	processes := []*redislimit.Slots{newSlots(t, a, sized(1)), newSlots(t, b, sized(1))}
	held, waited := mustAcquire(t, processes[1], key, 1), time.Duration(0)
	for i := range 10 {
		next := acquireLater(t.Context(), processes[i%2], key, 1)
		time.Sleep(30 * ms)
		require.Empty(t, next)
		waited += took(func() {
			held.release()
			held = <-next
		})
		require.NoError(t, held.err)
	}
	held.release()
	assert.Less(t, waited, 4*time.Second, "renewals alone would take nearly ten")
}

func TestSlotsRefuseBadArgumentsByName(t *testing.T) {
	client := &redis.Client{}
	refused := func(want string) func(*redislimit.Slots, error) {
		return func(_ *redislimit.Slots, err error) {
			require.ErrorIs(t, err, ticker.ErrInvalid)
			assert.ErrorContains(t, err, want)
		}
	}
	refused("client")(redislimit.NewSlots(nil, "slots:", sized(1)))
	refused("prefix")(redislimit.NewSlots(client, "", sized(1)))
	refused("size")(redislimit.NewSlots(client, "slots:", nil))

	s := newSlots(t, client, func(key string) int { return len(key) - 1 })
	assert.Equal(t, []int{0, 2}, []int{s.Size(""), s.Size("abc")})
	assert.ErrorIs(t, (<-acquireLater(t.Context(), s, "abc", 3)).err, ticker.ErrTooLarge)
	assert.ErrorIs(t, (<-acquireLater(t.Context(), s, "abc", -1)).err, ticker.ErrInvalid)
	mustAcquire(t, s, "", 0).release()
}

func TestAWaitingProcessHearsOfAReleaseEvenAfterItsConnectionsAreCut(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 2*ms)
	a, b := n.client(), n.client()
	time.AfterFunc(100*ms, n.Cut)
	handsOverPromptly(t, a, b, "a key, {with} 1 2\n")
}

func TestSlotsAreFreeOnceTheLastReleaseReturns(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 20*ms)
	client := redis.NewClient(&redis.Options{Addr: n.Addr})
	s := newSlots(t, client, sized(2))
	n.LoseNextReply()
	first, second := mustAcquire(t, s, "", 1), mustAcquire(t, s, "", 1)
	first.release()
	second.release()
	require.NoError(t, client.Close())
	assert.Less(t, took(func() { mustAcquire(t, newSlots(t, n.admin, sized(2)), "", 2).release() }), 8*time.Second)
}

func TestProcessesTakeTurnsAndNobodyPassesALargeClaim(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		a, b, c := newSlots(t, w.client(0), sized(2)), newSlots(t, w.client(0), sized(2)), newSlots(t, w.client(0), sized(2))
		held := mustAcquire(t, c, "", 1)
		mustAcquire(t, c, "another key", 2).release()
		order := make(chan string, 4)
		for _, claim := range []struct {
			name string
			s    *redislimit.Slots
			n    int
		}{{"a1", a, 2}, {"a2", a, 2}, {"a3", a, 2}, {"b1", b, 1}} {
			result := acquireLater(t.Context(), claim.s, "", claim.n)
			go func() {
				h := <-result
				order <- claim.name
				time.Sleep(5 * time.Second)
				h.release()
			}()
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		assert.Empty(t, order)
		held.release()
		held.release()
		assert.Equal(t, []string{"a1", "b1", "a2", "a3"}, []string{<-order, <-order, <-order, <-order})
		time.Sleep(time.Minute)
		before := w.calls.Load()
		time.Sleep(time.Minute)
		assert.Equal(t, before, w.calls.Load(), "an idle process makes no calls")
	})
}

func TestAChangeOfSizeCountsFromTheNextUse(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		var size atomic.Int64
		size.Store(3)
		s := newSlots(t, w.client(0), func(string) int {
			if size.Load() < 0 {
				panic("no plan")
			}
			return int(size.Load())
		})
		first, second := mustAcquire(t, s, "", 2), mustAcquire(t, s, "", 1)
		large := acquireLater(t.Context(), s, "", 2)
		synctest.Wait()
		small := acquireLater(t.Context(), s, "", 1)
		synctest.Wait()

		size.Store(1)
		first.release()
		assert.ErrorIs(t, (<-large).err, ticker.ErrTooLarge)
		time.Sleep(time.Minute)
		assert.Empty(t, small)
		assert.False(t, second.isLost())

		size.Store(-1)
		assert.Panics(t, second.release)
		size.Store(1)
		assert.Zero(t, took(func() { (<-small).release() }))
	})
}

func TestALeaseLastsAsLongAsItIsHeldAndThroughAShortOutage(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		client := w.client(0)
		held := mustAcquire(t, newSlots(t, client, sized(1)), "", 1)
		next := acquireLater(t.Context(), newSlots(t, w.client(0), sized(1)), "", 1)
		time.Sleep(5 * time.Minute)
		assert.InDelta(t, 2*300, w.calls.Load(), 10, "each calls once a second")
		client.cutOff.Store(true)
		time.Sleep(8 * time.Second)
		client.cutOff.Store(false)
		time.Sleep(time.Minute)
		assert.False(t, held.isLost())
		assert.Empty(t, next)
		held.release()
		(<-next).release()
		time.Sleep(time.Minute)
		assert.False(t, held.isLost(), "what has been released is never lost")
	})
}

func TestAHolderThatIsCutOffLosesItsSlotsBeforeOthersGetThem(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		client := w.client(0)
		s := newSlots(t, client, sized(1))
		held := mustAcquire(t, s, "", 1)
		client.cutOff.Store(true)
		assert.ErrorIs(t, (<-acquireLater(t.Context(), s, "", 1)).err, ticker.ErrUnavailable)
		next := acquireLater(t.Context(), newSlots(t, w.client(0), sized(1)), "", 1)
		assert.Equal(t, 10*time.Second, took(func() { <-held.lost }))
		var taken hold
		assert.Equal(t, 2*time.Second, took(func() { taken = <-next }))

		held.release()
		client.cutOff.Store(false)
		time.Sleep(time.Minute)
		assert.False(t, taken.isLost())
		taken.release()
		assert.Zero(t, took(func() { mustAcquire(t, s, "", 1).release() }))
	})
}

func TestAProcessThatDiesWhileItWaitsTakesOnlyItsShareWithIt(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		client, living := w.client(0), newSlots(t, w.client(0), sized(6))
		held, dying := mustAcquire(t, living, "", 6), newSlots(t, client, sized(6))
		for range 20 {
			acquireLater(t.Context(), dying, "", 1)
		}
		time.Sleep(1500 * ms)
		client.cutOff.Store(true)
		held.release()
		assert.Zero(t, took(func() { mustAcquire(t, living, "", 3).release() }))
		assert.Less(t, took(func() { mustAcquire(t, living, "", 6).release() }), 13*time.Second)
	})
}

func TestWhenRedisLosesItsLeases(t *testing.T) {
	run := inBubble(t)
	t.Run("a holder keeps its slots", func(t *testing.T) {
		run(t, func(t *testing.T, w *world) {
			next, holder := newSlots(t, w.client(0), sized(1)), newSlots(t, w.client(0), sized(1))
			held := mustAcquire(t, holder, "", 1)
			time.Sleep(500 * ms)
			waiting := acquireLater(t.Context(), next, "", 1)
			time.Sleep(700 * ms) // so that the waiter is first to call
			w.flush()
			time.Sleep(time.Minute)
			assert.False(t, held.isLost())
			assert.Empty(t, waiting)
			held.release()
			(<-waiting).release()
		})
	})
	t.Run("one that is also cut off is told first", func(t *testing.T) {
		run(t, func(t *testing.T, w *world) {
			client := w.client(0)
			held := mustAcquire(t, newSlots(t, client, sized(1)), "", 1)
			waiting := acquireLater(t.Context(), newSlots(t, w.client(0), sized(1)), "", 1)
			synctest.Wait()
			client.cutOff.Store(true)
			w.flush()
			(<-waiting).release()
			assert.True(t, held.isLost())
			held.release()
		})
	})
	t.Run("a process that saw the outage lets holders come back", func(t *testing.T) {
		run(t, func(t *testing.T, w *world) {
			client := w.client(0)
			held, newcomer := mustAcquire(t, newSlots(t, w.client(0), sized(1)), "", 1), newSlots(t, client, sized(1))
			client.cutOff.Store(true)
			require.ErrorIs(t, (<-acquireLater(t.Context(), newcomer, "", 1)).err, ticker.ErrUnavailable)
			w.flush()
			client.cutOff.Store(false)
			for range 2 { // the first finds the outage still on, and has it probed
				time.Sleep(150 * ms)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				require.Error(t, (<-acquireLater(ctx, newcomer, "", 1)).err)
				cancel()
			}
			assert.False(t, held.isLost())
			held.release()
		})
	})
	t.Run("a holder whose slots have been given away loses them", func(t *testing.T) {
		run(t, func(t *testing.T, w *world) {
			held := mustAcquire(t, newSlots(t, w.client(0), sized(1)), "", 1)
			w.flush()
			taken := mustAcquire(t, newSlots(t, w.client(0), sized(1)), "", 1)
			assert.Equal(t, time.Second, took(func() { <-held.lost }))
			held.release()
			assert.False(t, taken.isLost())
			taken.release()
		})
	})
}

// gauge follows how many slots are in use.
type gauge struct{ now, peak atomic.Int64 }

func (g *gauge) add(n int) {
	for now, peak := g.now.Add(int64(n)), g.peak.Load(); now > peak && !g.peak.CompareAndSwap(peak, now); {
		peak = g.peak.Load()
	}
}

func TestRandomFleetsNeverPassTheSizeAndLeakNothing(t *testing.T) {
	run := inBubble(t)
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				const size = 4
				var (
					inUse   gauge
					served  [3]atomic.Int64
					callers []func(context.Context)
				)
				upTo := func(random *rand.Rand, d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
				for p := range served {
					client := w.client(time.Duration(p) * 30 * ms)
					s, faults := newSlots(t, client, sized(size)), rand.New(rand.NewPCG(seed, uint64(p)))
					callers = append(callers, func(context.Context) {
						time.Sleep(upTo(faults, time.Minute))
						client.cutOff.Store(true)
						time.Sleep(upTo(faults, 20*time.Second))
						client.cutOff.Store(false)
					})
					for range 3 {
						random := rand.New(rand.NewPCG(seed, faults.Uint64()))
						callers = append(callers, func(ctx context.Context) {
							ctx, cancel := context.WithTimeout(ctx, upTo(random, 20*time.Second))
							defer cancel()
							n := 1 + random.IntN(3)
							lost, release, err := s.Acquire(ctx, "", n)
							if err != nil {
								time.Sleep(500 * ms)
								return
							}
							defer release()
							served[p].Add(1)
							inUse.add(n)
							defer inUse.add(-n)
							select {
							case <-time.After(upTo(random, time.Second) << (4 * (random.IntN(20) / 19))):
							case <-lost:
							}
						})
					}
				}
				during(2*time.Minute, callers...)
				assert.EqualValues(t, size, inUse.peak.Load())
				for p := range served {
					assert.Greater(t, served[p].Load(), int64(1))
				}
				time.Sleep(12 * time.Second)
				assert.Zero(t, took(func() { mustAcquire(t, newSlots(t, w.client(0), sized(size)), "", size).release() }))
			})
		})
	}
}
