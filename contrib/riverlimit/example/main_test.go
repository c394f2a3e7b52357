//go:build unix

package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/internal/testprog"
	"github.com/drip/drip/internal/testserver"
)

func TestMain(m *testing.M) {
	testprog.Main(main)
	goleak.VerifyTestMain(m)
}

// Most of this test's time is River's own, in noticing the killed process's jobs.
func TestTwoProcessesShareALimitAndOneIsKilled(t *testing.T) {
	if testing.Short() {
		t.Skip("River takes most of a minute to notice a killed process")
	}
	const jobs, perSecond = 2000, 200
	postgres, redis := testserver.Start(t, testserver.Postgres()), testserver.Start(t, testserver.Redis())
	args := []string{"-postgres", postgres.PostgresURL(), "-redis", redis.Addr, "-rate", "200/s"}
	db, err := pgxpool.New(t.Context(), postgres.PostgresURL())
	require.NoError(t, err)
	defer db.Close()
	count := func(where string) (n int) {
		assert.NoError(t, db.QueryRow(t.Context(), "SELECT count(*) FROM river_job WHERE "+where).Scan(&n))
		return n
	}

	victim := testprog.Start(t, "", append(args, "-insert", "2000")...)
	victim.Await(&victim.Stdout, 1)
	survivor := testprog.Start(t, "", args...)
	survivor.Await(&survivor.Stdout, 100)
	victim.Await(&victim.Stdout, jobs/4)
	victim.Signal(os.Kill)
	victim.Wait()
	require.Eventually(t, func() bool { return count("state = 'completed'") == jobs }, 3*time.Minute, 100*time.Millisecond)
	survivor.Signal(os.Interrupt)
	require.Zero(t, survivor.Wait(), survivor.Stderr.String())

	lines, sent := append(victim.Stdout.Lines(), survivor.Stdout.Lines()...), map[string]bool{}
	for _, line := range lines {
		sent[strings.Fields(line)[2]] = true
	}
	assert.Len(t, sent, jobs)
	assert.Positive(t, count("metadata ? 'snoozes'"))
	assert.Zero(t, count("attempt > 2"), "a snooze uses no attempt")

	times, err := ratetest.Stamps(lines)
	require.NoError(t, err)
	burst := ratetest.Burst(times, perSecond)
	t.Logf("%d starts, the first 1,800 in %v; %d jobs rescued; burst %.1f", len(times), times[1800]-times[0], count("attempt > 1"), burst)
	// A busy machine can stall a job between its permit and its output, so this allows for 100 ms.
	assert.Less(t, burst, 1+perSecond*0.1)
}
