package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/testserver"
)

// Runs end by turns with a cancel, and as a crash would: with no further word to Redis.
func TestAConsumerThatIsInterruptedKeepsOrderAndAcknowledgesOnlyWhatFinished(t *testing.T) {
	t.Parallel()
	const messages, accounts, readAhead = 600, 5, 20
	isBad := func(n int) bool { return n%97 == 13 }
	addr := testserver.Start(t, testserver.Redis()).Addr
	admin := redis.NewClient(&redis.Options{Addr: addr})
	defer admin.Close()
	require.NoError(t, admin.XGroupCreateMkStream(t.Context(), "orders", "billing", "0").Err())
	var ids, badIDs []string
	for n := range messages {
		ids = append(ids, must(admin.XAdd(t.Context(), &redis.XAddArgs{Stream: "orders", Values: []any{"account", n % accounts, "n", n}}).Result()))
		if isBad(n) {
			badIDs = append(badIDs, ids[n])
		}
	}
	// acknowledged returns the messages that were delivered and are no longer pending.
	acknowledged := func() (ns []int) {
		pending := must(admin.XPendingExt(t.Context(), &redis.XPendingExtArgs{Stream: "orders", Group: "billing", Start: "-", End: "+", Count: messages}).Result())
		for n := range slices.Index(ids, must(admin.XInfoGroups(t.Context(), "orders").Result())[0].LastDeliveredID) + 1 {
			if !slices.ContainsFunc(pending, func(p redis.XPendingExt) bool { return p.ID == ids[n] }) {
				ns = append(ns, n)
			}
		}
		return ns
	}

	var mu sync.Mutex
	finished, rng := make([]int, messages), rand.New(rand.NewPCG(1, 2))
	for run := 0; len(acknowledged()) < messages; run++ {
		require.Less(t, run, messages, "the consumer makes no progress")
		before, crashes := acknowledged(), run%2 == 1 && len(acknowledged()) < messages-readAhead
		rdb := redis.NewClient(&redis.Options{Addr: addr})
		ctx, cancel := context.WithCancel(t.Context())
		starts, last := min(1+rng.IntN(40), messages-len(before)), map[int]int{}
		err := consume(ctx, rdb, func(ctx context.Context, m redis.XMessage) (string, error) {
			n := must(strconv.Atoi(m.Values["n"].(string)))
			assert.LessOrEqual(t, must(admin.XPending(t.Context(), "orders", "billing").Result()).Count, int64(readAhead))
			assert.NotContains(t, before, n, "it was acknowledged already")
			time.Sleep(time.Duration(n%7) * 3 * time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			if ctx.Err() != nil {
				return "", errors.New("connection closed")
			}
			assert.True(t, n < accounts || finished[n-accounts] > 0, "message %d overtook another", n)
			assert.GreaterOrEqual(t, n, last[n%accounts])
			finished[n], last[n%accounts] = finished[n]+1, n
			if starts--; starts == 0 && crashes {
				assert.NoError(t, rdb.Close())
			} else if starts == 0 {
				time.AfterFunc(time.Duration(n%3)*time.Millisecond, cancel)
			}
			if isBad(n) {
				return "", errors.New("no such product")
			}
			return "billed", nil
		})
		cancel()
		_ = rdb.Close()
		require.Error(t, err)
		assert.Equal(t, !crashes, errors.Is(err, context.Canceled), err)

		after := acknowledged()
		for _, n := range after {
			require.Positive(t, finished[n], "message %d was acknowledged, and had not finished", n)
		}
		for _, n := range last {
			if !crashes && !isBad(n) { // a failure that comes with the cancel may be put down to it
				assert.Contains(t, after, n, "it finished, and was not acknowledged")
			}
		}
	}
	var failed []string
	for _, m := range must(admin.XRange(t.Context(), "orders:failed", "-", "+").Result()) {
		failed = append(failed, m.Values["id"].(string))
		assert.Equal(t, "no such product", m.Values["reason"])
	}
	assert.ElementsMatch(t, badIDs, failed)
}

func TestAnIdleConsumerTakesANewMessageAndReportsAMissingGroup(t *testing.T) {
	t.Parallel()
	rdb := redis.NewClient(&redis.Options{Addr: testserver.Start(t, testserver.Redis()).Addr})
	defer rdb.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	handle := func(context.Context, redis.XMessage) (string, error) {
		cancel()
		return "billed", nil
	}
	require.ErrorContains(t, consume(ctx, rdb, handle), "NOGROUP")

	require.NoError(t, rdb.XGroupCreateMkStream(ctx, "orders", "billing", "0").Err())
	time.AfterFunc(1200*time.Millisecond, func() { rdb.XAdd(ctx, &redis.XAddArgs{Stream: "orders", Values: []any{"account", 1}}) })
	require.ErrorIs(t, consume(ctx, rdb, handle), context.Canceled)
	assert.Zero(t, must(rdb.XPending(t.Context(), "orders", "billing").Result()).Count)
}
