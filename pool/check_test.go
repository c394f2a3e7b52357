package pool_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestOptionsThatMakeNoSenseAreRefusedWithTheReason(t *testing.T) {
	type (
		config = pool.Config[string]
		quotas = []pool.Quota[string]
		keys   = pool.Keys[string]
	)
	m, own := meter(t, perSecond(1), 1), func(string) ticker.Limiter { return nil }
	used, merge := func(string, error) int { return 0 }, func(a, _ string) string { return a }
	for want, cfg := range map[string]config{
		"MaxAge: got -1s":                    {MaxAge: -time.Second},
		"Coalesce.ID: got nil":               {Coalesce: pool.Coalesce[string]{Merge: merge}},
		"since Keys.Ordered is set":          {Keys: keys{Ordered: true}},
		"a merge would break Keys.Ordered":   {Keys: orderedKeys, Coalesce: pool.Coalesce[string]{ID: firstLetter}},
		"Keys.Workers: got 2":                {Keys: keys{Of: firstLetter, Ordered: true, Workers: 2}},
		"AdaptWorkers: got true":             {Keys: orderedKeys, AdaptWorkers: true},
		"since Quotas[0].For is set":         {Quotas: quotas{{For: own}}},
		"Quotas[0].For: got a function":      {Keys: keys{Of: firstLetter}, Quotas: quotas{{For: own, Limiter: m}}},
		"Quotas[1].Cost: got nil":            {Quotas: quotas{{Limiter: m}, {Limiter: m, Used: used}}},
		"limiterFunc, want a ticker.Charger": {Quotas: quotas{{Limiter: limiterFunc(m.WaitN), Cost: length, Used: used}}},
	} {
		cfg.Workers = 4
		_, err := pool.New(func(context.Context, string) error { return nil }, cfg)
		require.ErrorIs(t, err, ticker.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestABadBatchConfigIsRefused(t *testing.T) {
	for want, b := range map[string]pool.BatchConfig[string]{
		"MaxSize: got 0":   {},
		"MaxWait: got -1s": {MaxSize: 1, MaxWait: -time.Second},
		"less than MaxAge": {MaxSize: 1, MaxWait: time.Minute},
		"MaxBytes: got -1": {MaxSize: 1, MaxBytes: -1, BytesOf: length},
		"MaxBytes: got 0":  {MaxSize: 1, BytesOf: length},
		"BytesOf: got nil": {MaxSize: 1, MaxBytes: 10},
	} {
		_, err := pool.NewBatched(func(context.Context, []string) error { return nil }, b, pool.Config[string]{Workers: 1, MaxAge: time.Minute})
		require.ErrorIs(t, err, ticker.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestEveryConstructorRefusesANilFunction(t *testing.T) {
	cfg := pool.Config[int]{Workers: 1}
	_, batched := pool.NewBatched(nil, pool.BatchConfig[int]{MaxSize: 1}, cfg)
	_, fn := pool.NewFunc[int, int](nil, cfg)
	_, unordered := pool.MapUnordered[int, int](t.Context(), upTo(1), nil, cfg)
	for _, err := range []error{batched, fn, unordered, pool.ForEach(t.Context(), upTo(1), nil, cfg)} {
		assert.ErrorContains(t, err, "invalid handler: got nil")
	}
	assert.ErrorContains(t, pool.ForEach(t.Context(), nil, nothing, cfg), "invalid input")
	assert.ErrorContains(t, pool.ForEach(t.Context(), upTo(1), nothing, pool.Config[int]{Workers: 1, Shed: true}), "invalid Shed")
}
