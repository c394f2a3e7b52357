package main

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/examples/internal/inmemory"
	"github.com/drip/drip/internal/testprog"
)

func TestMain(m *testing.M) {
	testprog.Main(main)
	goleak.VerifyTestMain(m)
}

// runDemo returns the scoreboard's rows, with single spaces, and the log.
func runDemo(ctx context.Context, t *testing.T, customers *endpoints) (rows []string, logged string) {
	var out, logs strings.Builder
	log.SetOutput(&logs)
	defer log.SetOutput(os.Stderr)
	require.NoError(t, run(ctx, &out, sender{inmemory.Client(customers), "http://hooks.test"}))
	for line := range strings.Lines(out.String()) {
		rows = append(rows, strings.Join(strings.Fields(line), " "))
	}
	return rows[1:], logs.String()
}

func TestEventsArriveInOrderAndTroubleDelaysNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		customers := newEndpoints()
		rows, _ := runDemo(t.Context(), t, customers)
		assert.Equal(t, "17 others 306 0 0 0 0s", rows[0])
		assert.Regexp(t, `^flaky 18 0 0 0 `, rows[2])
		assert.Regexp(t, `^down 0 3 0 3 |^down 0 4 0 2 `, rows[3], "its backoffs are random")
		assert.Zero(t, customers.outOfOrder)

		var flood row
		_, err := fmt.Sscanf(rows[1], "flooding %d %d %d %d", &flood.delivered, &flood.failed, &flood.refused, &flood.left)
		require.NoError(t, err)
		assert.Contains(t, []row{{delivered: 100, refused: 400}, {delivered: 101, refused: 399}}, flood, "one may start during the flood")
		assert.Equal(t, 306+18+flood.delivered, customers.received)
	})
}

func TestABadFileKeepsTheOldPlanAndAGoodOneSpeedsUpWaitingEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, interrupt := context.WithTimeout(t.Context(), 1450*time.Millisecond)
		defer interrupt()
		rows, logged := runDemo(ctx, t, newEndpoints())
		assert.Regexp(t, `^flooding 15 0 `, rows[1], "10/s until just before the upgrade")
		assert.Regexp(t, `keeping the old plans: .*: the plan for "flooding": .*"200"`, logged)

		rows, logged = runDemo(t.Context(), t, newEndpoints())
		assert.Regexp(t, ` 0 1\.9\d*s$`, rows[1], "the other 85 go at 200/s, though no new event has come")
		assert.Contains(t, logged, `plans: {"*":"20/s burst 3","flooding":"200/s"}`)
	})
}

func TestTheEndpointsNoticeAnEventOutOfOrder(t *testing.T) {
	customers := newEndpoints()
	server := httptest.NewServer(customers)
	defer server.Close()
	for _, n := range []int{2, 1} {
		require.NoError(t, sender{server.Client(), server.URL}.deliver(t.Context(), event{Customer: "a", Number: n}))
	}
	assert.Equal(t, 1, customers.outOfOrder)
}

func TestTheProgramRunsOverRealSocketsFromYourFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plans.json")
	require.NoError(t, os.WriteFile(path, []byte(`{"*": "unlimited", "flooding": "1/h"}`), 0o600))
	p := testprog.Start(t, "", "-plans", path, "-rounds", "1000")
	p.Await(&p.Stderr, 1)
	require.NoError(t, os.WriteFile(path+".new", []byte(`{"*": "unlimited", "flooding": "2/h"}`), 0o600))
	require.NoError(t, os.Rename(path+".new", path))
	assert.Contains(t, p.Await(&p.Stderr, 2)[1], `"flooding":"2/h"`)
	p.Signal(os.Interrupt)
	require.Zero(t, p.Wait(), p.Stderr.String())
	assert.Regexp(t, `(?s)flooding +1 +0 .* 0 of them out of order`, p.Stdout.String())
}

func TestAMissingFileStopsTheProgram(t *testing.T) {
	p := testprog.Start(t, "", "-plans", "nowhere.json")
	assert.Equal(t, 1, p.Wait())
	assert.Contains(t, p.Stderr.String(), "nowhere.json")
}
