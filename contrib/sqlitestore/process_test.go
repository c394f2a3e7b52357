package sqlitestore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/sqlitestore"
	"github.com/drip/drip/internal/testprog"
	"github.com/drip/drip/pool"
)

const childBatch = 10

// children are the processes that tests start. The arguments are a path, and one of these names.
var children = map[string]func(path string){"write": writeBatches}

func child() { children[os.Args[2]](os.Args[1]) }

// writeBatches adds batches of jobs to a file, and prints a line after each, until it is killed.
func writeBatches(path string) {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	db, err := sqlitestore.Open(path)
	check(err)
	q, next := db.Queue("q"), int64(1)
	check(q.Acquire(context.Background(), func(pool.Record) { next++ }))
	for range 10_000 {
		check(q.Write(context.Background(), changes(pool.OpPut, next, childBatch, 500)))
		next += childBatch
		fmt.Println(next)
	}
}

func TestASecondProcessIsRefusedAndAKilledOneLeavesItsJobsAndNoLock(t *testing.T) {
	path, promised := newPath(t), 0
	for round := range 3 {
		p := testprog.Start(t, "", path, "write")
		p.Await(&p.Stdout, 1+20*round)
		_, err := sqlitestore.Open(path)
		require.ErrorIs(t, err, sqlitestore.ErrInUse)
		p.Signal(os.Kill)
		p.Wait()
		promised += len(p.Stdout.Lines()) * childBatch
	}
	got := stored(t, open(t, path).Queue("q"))
	assert.GreaterOrEqual(t, len(got), promised)
	assert.Zero(t, len(got)%childBatch, "each write is whole")
	assert.Equal(t, recordsOf(changes(pool.OpPut, 1, int64(len(got)), 500)), got)

	p := testprog.Start(t, "", path, "write")
	assert.Equal(t, 1, p.Wait())
	assert.Contains(t, p.Stderr.String(), "the file is in use")
}

func TestTheShellReadsTheFileWhileItIsOpen(t *testing.T) {
	shell, path := tool(t, "sqlite3"), newPath(t)
	q := open(t, path).Queue("007")
	read := func(query string) string {
		out, err := exec.CommandContext(t.Context(), shell, path, query).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	write(t, q, pool.Change{Record: record(5, 3)}, fail(6, "1.50", "404"))
	_, err := sqlitestore.Open(path) // which must not cost the first its locks
	require.Error(t, err)
	assert.Equal(t, "'007'|fff|2027-01-15\n", read(`SELECT quote(queue), job ->> 'text', date(due / 1e9, 'unixepoch') FROM jobs`))
	assert.Equal(t, "'007'|'404'|'1.50'\n", read(`SELECT quote(queue), quote(error), quote(job) FROM failed`))

	write(t, q, changes(pool.OpPut, 10, 100, 100)...)
	assert.Equal(t, "101\nok\n", read(`SELECT count(*) FROM jobs; PRAGMA integrity_check`))
	assert.FileExists(t, path+"-wal", "the shell saw that it was not the last to leave")
}
