package sqlitestore_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/contrib/sqlitestore"
	"github.com/drip/drip/internal/testprog"
	"github.com/drip/drip/pool"
)

func TestMain(m *testing.M) {
	testprog.Main(child)
	goleak.VerifyTestMain(m)
}

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "jobs.db") }

func open(t testing.TB, path string) *sqlitestore.DB {
	t.Helper()
	db, err := sqlitestore.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

func reopen(t testing.TB, db *sqlitestore.DB, path string) *sqlitestore.DB {
	t.Helper()
	require.NoError(t, db.Close())
	return open(t, path)
}

var someTime = time.Unix(1_800_000_000, 123_456_789)

// record returns a job of about size bytes that differs for each id.
func record(id int64, size int) pool.Record {
	job := fmt.Appendf(nil, `{"n":%d,"text":"%s"}`, id, bytes.Repeat([]byte{'a' + byte(id%26)}, size))
	return pool.Record{ID: id, Job: job, Since: someTime, Due: someTime.Add(time.Duration(id)), Attempts: int(id % 7)}
}

// changes returns a change for each of n records, from the ID first on.
func changes(op pool.Op, first, n int64, size int) []pool.Change {
	all := make([]pool.Change, n)
	for i := range all {
		all[i] = pool.Change{Op: op, Record: pool.Record{ID: first + int64(i)}}
		if op != pool.OpDelete {
			all[i].Record = record(all[i].ID, size)
		}
	}
	return all
}

func recordsOf(changes []pool.Change) (records []pool.Record) {
	for _, c := range changes {
		records = append(records, c.Record)
	}
	return records
}

func write(t testing.TB, s pool.Store, changes ...pool.Change) {
	t.Helper()
	require.NoError(t, s.Write(t.Context(), changes))
}

func stored(t testing.TB, s pool.Store) (records []pool.Record) {
	t.Helper()
	require.NoError(t, s.Acquire(t.Context(), func(r pool.Record) { records = append(records, r) }))
	s.Release()
	return records
}

func failed(t testing.TB, q *sqlitestore.Queue) (jobs []sqlitestore.FailedJob) {
	t.Helper()
	for job, err := range q.Failed(t.Context()) {
		require.NoError(t, err)
		jobs = append(jobs, job)
	}
	return jobs
}

// openSQL opens a file as another program would.
func openSQL(t *testing.T, path string) *sql.DB {
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

func execSQL(t *testing.T, path, statements string) {
	db := openSQL(t, path)
	_, err := db.Exec(statements)
	require.NoError(t, err)
	require.NoError(t, db.Close())
}

func sizeOf(t testing.TB, path string) int64 {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Size()
}

// tool returns the path of a program, which Debian has in a package of the same name.
func tool(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		lacking(t, err)
	}
	return path
}

// lacking skips a test that this machine cannot run, except in CI, where that fails.
func lacking(t *testing.T, err error) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(err)
	}
	t.Skip(err)
}
