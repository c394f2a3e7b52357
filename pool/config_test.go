package pool_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/heaptest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestBadConfigurationIsRefusedByName(t *testing.T) {
	type config = pool.Config[string]
	type keys = pool.Keys[string]
	limit := func(string) pool.Limit { return pool.Limit{} }
	for want, cfg := range map[string]config{
		"Workers: got 0, want 1 to 1000000":              {},
		"Workers: got 1000001":                           {Workers: 1_000_001},
		"Capacity: got -1, want 1 to 100000000":          {Workers: 1, Capacity: -1},
		"Capacity: got 100000001":                        {Workers: 1, Capacity: 100_000_001},
		"Timeout: got -1s":                               {Workers: 1, Timeout: -time.Second},
		"MaxAttempts: got -1":                            {Workers: 1, MaxAttempts: -1},
		"Limit rate: got 0 per 0s":                       {Workers: 1, Limit: pool.LeakyBucket(ticker.Rate{})},
		"Limit rate: got -1 per 1s":                      {Workers: 1, Limit: pool.TokenBucket(perSecond(-1), 1)},
		"Limit burst: got 0":                             {Workers: 1, Limit: pool.TokenBucket(perSecond(1), 0)},
		"Limit burst: got 16777216, want 1 to 4194304":   {Workers: 1, Limit: pool.TokenBucket(perSecond(1), 1<<24)},
		"MaxAttempts: got 0, want 2 or more, since Back": {Workers: 1, Backoff: fixedBackoff(0)},
		"since Keys.Limit is set":                        {Workers: 1, Keys: keys{Limit: limit}},
		"since Keys.Workers is set":                      {Workers: 1, Keys: keys{Workers: 1}},
		"since Keys.Capacity is set":                     {Workers: 1, Keys: keys{Capacity: 1}},
		"Keys.Workers: got -1":                           {Workers: 1, Keys: keys{Of: firstLetter, Workers: -1}},
		"Keys.Capacity (within Capacity): got 2000":      {Workers: 1, Keys: keys{Of: firstLetter, Capacity: 2000}},
		"Quotas[0].Limiter: got nil":                     {Workers: 1, Quotas: []pool.Quota[string]{{}}},
	} {
		_, err := pool.New(func(context.Context, string) error { return nil }, cfg)
		assert.ErrorIs(t, err, ticker.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
	_, err := pool.New(nil, config{Workers: 1})
	assert.ErrorContains(t, err, "invalid handler")
}

func TestALargePoolTakesMemoryOnlyAsItIsUsed(t *testing.T) {
	before := heaptest.Live()
	p := newPool(t, nothing, pool.Config[int]{Workers: 1_000_000, Capacity: 10_000_000})
	require.NoError(t, p.Do(t.Context(), 1))
	assert.Less(t, heaptest.Live()-before, int64(1<<20))
}
