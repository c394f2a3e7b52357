package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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

func TestEachCustomerHasTheirOwnRate(t *testing.T) {
	timed(t, ms(0, 0, 1000, 2000), func(t *testing.T, log *ratetest.Log) {
		p := must(perCustomerPool(logging[Delivery](log), func(string) pool.Limit { return pool.LeakyBucket(ticker.Per(1, time.Second)) }))
		finish(t, p, Delivery{Customer: "big"}, Delivery{Customer: "big"}, Delivery{Customer: "big"}, Delivery{Customer: "small"})
	})
}

func TestATenantWaitsOnlyForWhatItHasReallyUsed(t *testing.T) {
	timed(t, ms(0, 0, 10_000), func(t *testing.T, log *ratetest.Log) {
		tenants := must(ticker.NewKeyed(func(string) (ticker.Rate, int) { return ticker.Per(1, time.Second), 100 }))
		p := must(gateway(func(_ context.Context, c *Completion) error {
			log.Add()
			c.Tokens = 10
			return nil
		}, must(ticker.NewMeter(ticker.Per(1, time.Second), 1000)), tenants, must(ticker.NewSlots(func(string) int { return 1 }))))
		for _, tenant := range []string{"ann", "bob", "ann"} {
			require.NoError(t, p.Do(t.Context(), &Completion{Tenant: tenant, Estimate: 100, Tokens: -1}))
		}
		finish(t, p)
	})
}

func TestEachTenantHasItsOwnStreams(t *testing.T) {
	timed(t, ms(0, 0, 0, 1000), func(t *testing.T, log *ratetest.Log) {
		tenants := must(ticker.NewKeyed(func(string) (ticker.Rate, int) { return ticker.Per(1, time.Second), 100 }))
		p := must(gateway(func(context.Context, *Completion) error {
			log.Add()
			time.Sleep(time.Second)
			return nil
		}, must(ticker.NewMeter(ticker.Per(1, time.Second), 1000)), tenants, must(ticker.NewSlots(func(string) int { return 2 }))))
		finish(t, p, &Completion{Tenant: "ann"}, &Completion{Tenant: "ann"}, &Completion{Tenant: "ann"}, &Completion{Tenant: "bob"})
	})
}

func TestTheIndexerRetriesOnlyWhatFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches [][]string
		finish(t, must(indexer(func(_ context.Context, docs []string) ([]error, error) {
			each := make([]error, len(docs))
			if batches = append(batches, docs); len(batches) == 1 {
				each[1] = errors.New("busy")
			}
			return each, nil
		})), "a", "b", "c")
		assert.Equal(t, [][]string{{"a", "b", "c"}, {"b"}}, batches)
	})
}

func TestAStormOfAlertsIsShedOrExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := ratetest.NewLog()
		p := must(alerts(logging[string](log), func(string, error) {}))
		finish(t, p, make([]string, 110)...)
		s := p.Stats()
		assert.Equal(t, int64(10), s.Shed)
		assert.InDelta(t, 30, len(log.Times()), 1)
		assert.Equal(t, int64(100), s.Succeeded+s.Expired)
	})
}

func TestAFlurryOfChangesIsReconciledOnceItEndsOrHasLastedTenSeconds(t *testing.T) {
	for changes, want := range map[int][]time.Duration{5: ms(2200), 40: ms(11_000, 12_700)} {
		timed(t, want, func(t *testing.T, log *ratetest.Log) {
			changed, p, err := reconciler(logging[string](log))
			require.NoError(t, err)
			for range changes {
				require.NoError(t, changed("web"))
				time.Sleep(300 * time.Millisecond)
			}
			finish(t, p)
		})
	}
}

func TestCallersForOneAddressShareALookup(t *testing.T) {
	timed(t, ms(0), func(t *testing.T, log *ratetest.Log) {
		f := must(geocoder(func(context.Context, string) ([2]float64, error) {
			log.Add()
			return [2]float64{1, 2}, nil
		}))
		f.Pause()
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() { assert.Equal(t, [2]float64{1, 2}, must(f.Call(t.Context(), "here"))) })
		}
		synctest.Wait()
		finish(t, f.Pool)
		callers.Wait()
	})
}

func TestAStreamKeepsToItsRate(t *testing.T) {
	timed(t, ms(0, 20, 40), func(t *testing.T, log *ratetest.Log) {
		var out strings.Builder
		require.NoError(t, resolveAll(t.Context(), &out, slices.Values([]string{"a", "b", "c"}), func(_ context.Context, host string) (string, error) {
			log.Add()
			return strings.ToUpper(host), nil
		}))
		assert.Equal(t, "a A\nb B\nc C\n", out.String())
	})
}

func TestDeleteAllStopsAtTheFirstFinalFailure(t *testing.T) {
	timed(t, ms(0, 50), func(t *testing.T, log *ratetest.Log) {
		assert.EqualError(t, deleteAll(t.Context(), []int{1, 2, 3}, func(_ context.Context, id int) error {
			if log.Add(); id == 2 {
				return pool.Permanent(fmt.Errorf("no %d", id))
			}
			return nil
		}), "no 2")
	})
}
