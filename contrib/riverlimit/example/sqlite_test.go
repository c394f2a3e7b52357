//go:build unix

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/testprog"
)

func TestJobsOutliveTheProcessWithNoServer(t *testing.T) {
	t.Chdir(t.TempDir())
	first := testprog.Start(t, "", "-insert", "10", "-rate", "1/h")
	first.Await(&first.Stdout, 1)
	first.Signal(os.Interrupt)
	require.Zero(t, first.Wait(), first.Stderr.String())
	require.Len(t, first.Stdout.Lines(), 1)
	require.FileExists(t, "jobs.db")

	second := testprog.Start(t, "", "-rate", "1000/s")
	second.Await(&second.Stdout, 9)
	second.Signal(os.Interrupt)
	require.Zero(t, second.Wait(), second.Stderr.String())

	var sent []string
	for _, line := range append(first.Stdout.Lines(), second.Stdout.Lines()...) {
		sent = append(sent, strings.Fields(line)[2])
	}
	assert.ElementsMatch(t, strings.Fields("0 1 2 3 4 5 6 7 8 9"), sent)
}

func TestTheDatabaseIsKeptUnderTheNameThatWasGiven(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("my jobs", 0o700))
	const path = "my jobs/100%?#.db"
	db, err := openSQLite(path)
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.PingContext(t.Context()))
	assert.FileExists(t, path)
}
