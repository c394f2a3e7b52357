package sqlitestore_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/sqlitestore"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestAFileInFormat1OpensWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, midnight := newPath(t), time.Unix(946_684_800, 0) // when it was written, by synctest's clock
		copyFile(t, "testdata/format1.db", path)
		db := open(t, path)
		assert.Equal(t, []pool.Record{
			{ID: 1, Job: []byte(`{"To":"a@example.com"}`), Since: midnight, Due: midnight.Add(time.Minute + 1), Attempts: 2},
			{ID: 3, Job: []byte(`{"To":"é@example.com"}`), Since: midnight.Add(time.Hour), Due: midnight.Add(time.Hour)},
		}, stored(t, db.Queue("email")))
		assert.Equal(t, []pool.Record{{ID: 1, Job: []byte(`42`), Since: midnight, Due: midnight}}, stored(t, db.Queue("")))
		assert.Equal(t, []sqlitestore.FailedJob{
			{ID: 1, Job: json.RawMessage(`{"To":"nobody"}`), Err: "no such address", At: midnight},
		}, failed(t, db.Queue("email")))
		assert.Equal(t, 70, remaining(calendar(t, db, 100, daily)))

		write(t, db.Queue("email"), fail(1, "1", "again"))
		assert.Len(t, failed(t, db.Queue("email")), 2)
	})
}

func copyFile(t *testing.T, from, to string) {
	data, err := os.ReadFile(from)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(to, data, 0o600))
}

// contents returns a digest of each file in path's folder, but for SQLite's index of the log, which it rebuilds.
func contents(t *testing.T, path string) map[string][32]byte {
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	digests := map[string][32]byte{}
	for _, e := range entries {
		if !strings.HasSuffix(e.Name(), "-shm") {
			data, err := os.ReadFile(filepath.Join(filepath.Dir(path), e.Name()))
			require.NoError(t, err)
			digests[e.Name()] = sha256.Sum256(data)
		}
	}
	return digests
}

func TestAFileThatCannotBeUsedIsRefusedAndLeftAsItIs(t *testing.T) {
	sound := newPath(t)
	db := open(t, sound)
	write(t, db.Queue("q"), changes(pool.OpPut, 1, 500, 100)...)
	require.NoError(t, db.Close())
	good, err := os.ReadFile(sound)
	require.NoError(t, err)

	type spoil func(t *testing.T, path string)
	holding := func(data ...[]byte) spoil {
		return func(t *testing.T, path string) { require.NoError(t, os.WriteFile(path, bytes.Join(data, nil), 0o600)) }
	}
	running := func(statements string) spoil {
		return func(t *testing.T, path string) { execSQL(t, path, statements) }
	}
	// crashing leaves statements in the log, as a process that was killed would.
	crashing := func(statements string) spoil {
		return func(t *testing.T, path string) {
			live := newPath(t)
			copyFile(t, path, live)
			_, err := openSQL(t, live).Exec(statements)
			require.NoError(t, err)
			copyFile(t, live, path)
			copyFile(t, live+"-wal", path+"-wal")
		}
	}
	ours := func(t *testing.T, path string) {
		holding(good)(t, path)
		holding()(t, path+"-lock")
	}
	const foreign, damaged, newer = "not a drip job store", "damaged", "format 2, and this release reads format 1"
	const users, wal = "CREATE TABLE jobs (name); PRAGMA user_version = 1;", "PRAGMA journal_mode = WAL;"
	for name, c := range map[string]struct {
		want  string
		steps []spoil
	}{
		"text":                        {foreign, []spoil{holding(bytes.Repeat([]byte("my notes\n"), 500))}},
		"one byte":                    {foreign, []spoil{holding([]byte("\n"))}},
		"another database":            {foreign, []spoil{running(users)}},
		"another with no tables":      {foreign, []spoil{running("PRAGMA application_id = 7")}},
		"another in WAL mode":         {foreign, []spoil{running(wal + users)}},
		"another after a crash":       {foreign, []spoil{holding(), crashing(wal + users)}},
		"newer":                       {newer, []spoil{ours, running("PRAGMA user_version = 2")}},
		"newer after a crash":         {newer, []spoil{ours, crashing("PRAGMA user_version = 2")}},
		"cut to its header":           {damaged, []spoil{ours, holding(good[:100])}},
		"cut in half":                 {damaged, []spoil{ours, holding(good[:len(good)/2])}},
		"cut by a page":               {damaged, []spoil{ours, holding(good[:len(good)-4096])}},
		"cut by a byte":               {damaged, []spoil{ours, holding(good[:len(good)-1])}},
		"cut in half after a crash":   {damaged, []spoil{ours, crashing("DELETE FROM jobs WHERE id = 1"), holding(good[:len(good)/2])}},
		"cut by a byte after a crash": {damaged, []spoil{ours, crashing("DELETE FROM jobs WHERE id = 1"), holding(good[:len(good)-1])}},
		"emptied after a crash":       {damaged, []spoil{ours, crashing("DELETE FROM jobs WHERE id = 1"), holding()}},
		"a page overwritten":          {damaged, []spoil{ours, holding(good[:12*4096], make([]byte, 4096), good[13*4096:])}},
		"a table dropped":             {damaged, []spoil{ours, running("DROP TABLE jobs")}},
	} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			for _, step := range c.steps {
				step(t, path)
			}
			before := contents(t, path)
			for range 2 { // the first refusal leaves no lock
				_, err := sqlitestore.Open(path)
				require.ErrorContains(t, err, c.want)
				assert.ErrorContains(t, err, "jobs.db")
			}
			assert.Equal(t, before, contents(t, path))
		})
	}
}

func TestAPathThatNamesNoFileIsRefused(t *testing.T) {
	_, err := sqlitestore.Open("")
	assert.ErrorIs(t, err, ticker.ErrInvalid)
	_, err = sqlitestore.Open(t.TempDir())
	assert.ErrorContains(t, err, "folder")
	_, err = sqlitestore.Open(filepath.Join(t.TempDir(), "missing", "jobs.db"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestTheFileHasTheNameThatWasGivenAndIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has neither these names nor these modes")
	}
	for _, name := range []string{"my jobs?mode=memory&a=%41#é.db", ":memory:", "file:jobs.db", "touched"} {
		t.Chdir(t.TempDir())
		if name == "touched" {
			require.NoError(t, os.WriteFile(name, nil, 0o644))
		}
		db := open(t, name)
		write(t, db.Queue("q"), changes(pool.OpPut, 1, 1, 10)...)
		modes := func() map[string]fs.FileMode {
			entries, err := os.ReadDir(".")
			require.NoError(t, err)
			modes := map[string]fs.FileMode{}
			for _, e := range entries {
				info, err := e.Info()
				require.NoError(t, err)
				modes[e.Name()] = info.Mode()
			}
			return modes
		}
		assert.Equal(t, map[string]fs.FileMode{name: 0o600, name + "-lock": 0o600, name + "-wal": 0o600, name + "-shm": 0o600}, modes())
		require.NoError(t, db.Close())
		assert.Equal(t, map[string]fs.FileMode{name: 0o600, name + "-lock": 0o600}, modes())
		assert.Len(t, stored(t, open(t, name).Queue("q")), 1)
	}
}

func TestASecondOpenIsRefusedByAnyName(t *testing.T) {
	path, link := newPath(t), newPath(t)
	if err := os.Symlink(path, link); err != nil {
		lacking(t, err)
	}
	db := open(t, link)
	t.Chdir(filepath.Dir(path))
	for _, name := range []string{path, link, "jobs.db"} {
		_, err := sqlitestore.Open(name)
		assert.ErrorIs(t, err, sqlitestore.ErrInUse)
	}
	write(t, db.Queue("q"), changes(pool.OpPut, 1, 1, 10)...)
	assert.Len(t, stored(t, reopen(t, db, path).Queue("q")), 1)
}
