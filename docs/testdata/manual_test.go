package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestACustomerWhoFloodsLeavesRoomForOthers(t *testing.T) {
	timed(t, ms(0), func(t *testing.T, calls *ratetest.Log) {
		p := must(perCustomerPool(logging[Delivery](calls), func(string) pool.Limit { return pool.LeakyBucket(ticker.Per(1, time.Second)) }))
		p.PauseKey("big")
		for range 1024 {
			require.NoError(t, p.TrySubmit(t.Context(), Delivery{Customer: "big"}))
		}
		assert.ErrorIs(t, p.TrySubmit(t.Context(), Delivery{Customer: "big"}), pool.ErrFull)
		assert.NoError(t, p.Do(t.Context(), Delivery{Customer: "small"}))
		left, _ := p.Shutdown(t.Context())
		assert.Len(t, left, 1024)
	})
}

func TestTheIndexerSendsAFullBatchAtOnceAndTheRestAtItsRate(t *testing.T) {
	timed(t, ms(0, 1000), func(t *testing.T, calls *ratetest.Log) {
		var sizes []int
		finish(t, must(indexer(func(_ context.Context, docs []string) ([]error, error) {
			calls.Add()
			sizes = append(sizes, len(docs))
			return make([]error, len(docs)), nil
		})), make([]string, 600)...)
		assert.Equal(t, []int{500, 100}, sizes)
	})
}

func TestTheIndexerWaitsForMoreWhenABatchIsNotFull(t *testing.T) {
	timed(t, ms(200), func(t *testing.T, calls *ratetest.Log) {
		p := must(indexer(func(_ context.Context, docs []string) ([]error, error) {
			calls.Add()
			return make([]error, len(docs)), nil
		}))
		assert.NoError(t, p.Do(t.Context(), "a"))
		finish(t, p)
	})
}

func TestACallerWhoComesDuringALookupGetsAFreshOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lookups atomic.Int64
		f := must(geocoder(func(context.Context, string) ([2]float64, error) {
			time.Sleep(time.Second)
			return [2]float64{float64(lookups.Add(1))}, nil
		}))
		var first sync.WaitGroup
		first.Go(func() { assert.Equal(t, [2]float64{1}, must(f.Call(t.Context(), "here"))) })
		synctest.Wait()
		assert.Equal(t, [2]float64{2}, must(f.Call(t.Context(), "here")))
		first.Wait()
		finish(t, f.Pool)
	})
}

func TestResolveAllStopsAnEndlessInputAtTheFirstError(t *testing.T) {
	timed(t, ms(0, 20), func(t *testing.T, calls *ratetest.Log) {
		endless := func(yield func(string) bool) {
			for i := 0; yield(fmt.Sprint("host", i)); i++ {
			}
		}
		var out strings.Builder
		err := resolveAll(t.Context(), &out, endless, func(_ context.Context, host string) (string, error) {
			if calls.Add(); host == "host1" {
				return "", errors.New("unknown")
			}
			return "here", nil
		})
		assert.EqualError(t, err, "host1: unknown")
		assert.Equal(t, "host0 here\n", out.String())
	})
}

func TestAlertsKeepTheNewestAndSayWhyEachOtherWasMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shed, expired []string
		p := must(alerts(logging[string](ratetest.NewLog()), func(alert string, why error) {
			if errors.Is(why, pool.ErrShed) {
				shed = append(shed, alert)
			} else if assert.ErrorIs(t, why, pool.ErrExpired) {
				expired = append(expired, alert)
			}
		}))
		p.Pause()
		var all []string
		for i := range 102 {
			all = append(all, fmt.Sprint(i))
			require.NoError(t, p.Submit(t.Context(), all[i]))
		}
		start := time.Now()
		require.NoError(t, p.WaitIdle(t.Context()))
		assert.Equal(t, 30*time.Second, time.Since(start))
		assert.Equal(t, all[:2], shed)
		assert.ElementsMatch(t, all[2:], expired)
		finish(t, p)
	})
}

func TestAChangeDuringAReconcileGetsARunOfItsOwn(t *testing.T) {
	timed(t, ms(1000, 6000), func(t *testing.T, calls *ratetest.Log) {
		changed, p, err := reconciler(func(context.Context, string) error {
			calls.Add()
			time.Sleep(5 * time.Second)
			return nil
		})
		require.NoError(t, err)
		for range 3 {
			require.NoError(t, changed("web"))
			time.Sleep(2 * time.Second)
		}
		finish(t, p)
	})
}
