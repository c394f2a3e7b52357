//go:build unix

package main

// These repeat two tests of waits_test.go with a real Redis, and so on the real clock.

import (
	"flag"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/contrib/riverlimit"
	"github.com/drip/drip/internal/testserver"
	"github.com/drip/drip/ticker"
)

var redisHold = flag.Duration("hold", 10*time.Second, "how long another process holds the limit in Redis")

// sharedLimit returns one limit as two processes would have it, each on its own client.
func sharedLimit(t *testing.T, rate ticker.Rate, burst int) (ours, theirs *redislimit.Limiter) {
	if testing.Short() {
		t.Skip("River's snoozes take real seconds")
	}
	t.Parallel()
	server := testserver.Start(t, testserver.Redis())
	connect := func() *redislimit.Limiter {
		client := redis.NewClient(&redis.Options{Addr: server.Addr})
		t.Cleanup(func() { assert.NoError(t, client.Close()) })
		limiter, err := redislimit.New(client, "limit", rate, burst)
		require.NoError(t, err)
		return limiter
	}
	return connect(), connect()
}

func TestCostlyJobsRunThoughAnotherProcessTakesEachPermitFromRedis(t *testing.T) {
	const burst = 900 // which takes 3 s to earn, well past MaxWait
	ours, theirs := sharedLimit(t, ticker.Per(300, time.Second), burst)
	require.NoError(t, theirs.WaitN(t.Context(), burst))
	var stream sync.WaitGroup
	t.Cleanup(stream.Wait)
	stream.Go(func() {
		for t.Context().Err() == nil {
			_ = theirs.WaitN(t.Context(), 10)
		}
	})

	limits, err := riverlimit.NewMiddleware(riverlimit.Config{
		Limiter: func(string) (ticker.Limiter, error) { return ours, nil },
		Cost:    func(*rivertype.JobRow) int { return burst },
	})
	require.NoError(t, err)
	q := newQueue(t)
	require.NoError(t, limits.AddTo(q.cfg))
	q.start(emails(2)...)
	require.Eventually(t, func() bool { return len(q.emails.Times()) == 2 }, 2*time.Minute, 100*time.Millisecond)
	t.Log("ran after", q.emails.Times())
}

func TestABacklogDrainsPromptlyAfterAHoldInRedis(t *testing.T) {
	jobs := backlogSize()
	ours, theirs := sharedLimit(t, ticker.Per(100, time.Second), 1)
	q := newQueue(t)
	q.cfg.Queues[river.QueueDefault] = river.QueueConfig{MaxWorkers: 100}
	require.NoError(t, limitEmails(t, ours, 0).AddTo(q.cfg))
	require.NoError(t, theirs.Hold(t.Context(), *redisHold))
	q.start(emails(jobs)...)
	require.Eventually(t, func() bool { return len(q.emails.Times()) == jobs }, *redisHold+time.Minute, 100*time.Millisecond)
	assert.GreaterOrEqual(t, q.emails.Times()[0], *redisHold)
	t.Log("done", q.emails.Times()[jobs-1]-*redisHold, "after the hold")
}
