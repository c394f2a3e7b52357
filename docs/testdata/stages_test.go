package main

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// A stage records its starts, and the items that it has finished.
type stage struct {
	*ratetest.Log
	takes    time.Duration
	finished sync.Map
}

func (s *stage) work(ctx context.Context, name string) error {
	s.Add()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(s.takes):
	}
	if _, twice := s.finished.Swap(name, true); twice {
		panic(name + " ran twice")
	}
	return nil
}

func (s *stage) has(name string) bool {
	_, ok := s.finished.Load(name)
	return ok
}

func TestChainedStreamsReportEveryItemWheneverTheyAreCancelled(t *testing.T) {
	errGone := errors.New("gone")
	for at := time.Duration(0); at < 4*time.Second; at += 37 * time.Millisecond {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), at)
			defer cancel()
			first, second := &stage{Log: ratetest.NewLog(), takes: 130 * time.Millisecond}, &stage{Log: ratetest.NewLog(), takes: 150 * time.Millisecond}
			read, reported := 0, 0
			names := func(yield func(string) bool) {
				for read++; yield(strconv.Itoa(read)); {
					read++
				}
			}
			for r := range must(mirror(ctx, names, func(ctx context.Context, name string) ([]byte, error) {
				if name == "7" {
					return nil, errGone
				}
				return []byte(name), first.work(ctx, name)
			}, func(ctx context.Context, body []byte) (string, error) {
				return "at " + string(body), second.work(ctx, string(body))
			})) {
				name := r.In.In
				if name != "" {
					reported++
					require.Equal(t, strconv.Itoa(reported), name)
				}
				require.Equal(t, first.has(name), second.has(name), name)
				if second.has(name) {
					require.NoError(t, r.Err)
					require.Equal(t, "at "+name, r.Out)
				} else if name != "7" || !errors.Is(r.Err, errGone) {
					require.ErrorIs(t, r.Err, context.DeadlineExceeded)
				}
			}
			assert.Equal(t, read, reported)
			assert.GreaterOrEqual(t, len(second.Times()), int(at/(100*time.Millisecond))-2)
			assert.LessOrEqual(t, second.Now(), at+2200*time.Millisecond)
			assert.NoError(t, ratetest.Check(first.Times(), 50, 1))
			assert.NoError(t, ratetest.Check(second.Times(), 10, 1))
		})
	}
}

func TestTwoPoolsLoseNoJobWheneverTheyAreShutDown(t *testing.T) {
	for at := time.Duration(0); at < 7*time.Second; at += 173 * time.Millisecond {
		for _, grace := range []time.Duration{0, 70 * time.Millisecond, time.Minute} {
			synctest.Test(t, func(t *testing.T) {
				storing := &stage{Log: ratetest.NewLog(), takes: 150 * time.Millisecond}
				second := must(pool.New(storing.work, pool.Config[string]{Workers: 2, Capacity: 4, Limit: pool.LeakyBucket(ticker.Per(10, time.Second))}))
				first := must(pool.New(func(ctx context.Context, n int) error {
					time.Sleep(130 * time.Millisecond)
					return second.Submit(ctx, strconv.Itoa(n))
				}, pool.Config[int]{Workers: 8, Limit: pool.LeakyBucket(ticker.Per(50, time.Second))}))
				const jobs = 60
				for n := range jobs {
					require.NoError(t, first.Submit(t.Context(), n))
				}
				time.Sleep(at)
				ctx, cancel := context.WithTimeout(t.Context(), grace)
				defer cancel()
				unstarted, halfDone, err := shutDownBoth(ctx, first, second)
				if grace == time.Minute {
					require.NoError(t, err)
					require.Empty(t, halfDone)
				}
				for _, n := range unstarted {
					halfDone = append(halfDone, strconv.Itoa(n))
				}
				var want []string
				for n := range jobs {
					if name := strconv.Itoa(n); !storing.has(name) {
						want = append(want, name)
					}
				}
				assert.ElementsMatch(t, want, halfDone, "at %v, with %v", at, grace)
			})
		}
	}
}
