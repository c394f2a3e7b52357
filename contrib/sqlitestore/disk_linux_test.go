package sqlitestore_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/sqlitestore"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// rerunVar is set in a process that runs one test again, under other conditions.
const rerunVar = "SQLITESTORE_RERUN"

func rerun(t *testing.T, wrapper ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	args := slices.Concat(wrapper, []string{self, "-test.v", "-test.run=^" + t.Name() + "$"})
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = append(os.Environ(), rerunVar+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// asUser runs the test in a process that has this user ID, in namespaces of its own. As 0
// it can mount a disk that only it sees. As another it is bound by file modes, even if
// root started it. asUser reports whether this is that process.
func asUser(t *testing.T, uid int) bool {
	if os.Getenv(rerunVar) != "" {
		return true
	}
	cmd := rerun(t)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if cmd.Process == nil {
		lacking(t, fmt.Errorf("no user namespaces: %w", err))
	}
	require.NoError(t, err, "%s", out)
	if strings.Contains(string(out), "--- SKIP") {
		t.Skipf("%s", out)
	}
	require.Contains(t, string(out), "--- PASS")
	return false
}

// smallDisk returns a path on a file system of 16 MiB.
func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16m"); err != nil {
		lacking(t, err)
	}
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(dir, 0)) })
	return filepath.Join(dir, "jobs.db")
}

// hog takes whatever room is left on path's disk, as another program might.
func hog(t *testing.T, path string) {
	f, err := os.OpenFile(path+".hog", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	require.NoError(t, err)
	defer f.Close()
	for block := make([]byte, 64<<10); err == nil; {
		_, err = f.Write(block)
	}
	require.ErrorIs(t, err, syscall.ENOSPC)
}

func TestAFullDiskRefusesJobsLosesNoneAndLetsThemLeave(t *testing.T) {
	if !asUser(t, 0) {
		return
	}
	for _, c := range []struct {
		name        string
		size        int
		batch, step int64 // jobs in each put, and in each delete
	}{
		{"small jobs", 900, 300, 500},
		{"large jobs", 3 << 20, 1, 1},
		{"more deletes than the log holds", 1900, 300, 2000},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := smallDisk(t)
			db := open(t, path)
			var jobs int64
			var err error
			for ; err == nil; jobs += c.batch {
				err = db.Queue("q").Write(t.Context(), changes(pool.OpPut, jobs, c.batch, c.size))
			}
			jobs -= c.batch
			require.Regexp(t, "no space left|disk is full", err.Error())
			assert.Greater(t, jobs*int64(c.size), int64(8<<20))

			hog(t, path)
			q := reopen(t, db, path).Queue("q")
			require.True(t, assert.ObjectsAreEqual(recordsOf(changes(pool.OpPut, 0, jobs, c.size)), stored(t, q)))
			deletes := changes(pool.OpDelete, 0, jobs, 0)
			rand.New(rand.NewPCG(1, 0)).Shuffle(len(deletes), func(i, j int) { deletes[i], deletes[j] = deletes[j], deletes[i] })
			for batch := range slices.Chunk(deletes, int(c.step)) {
				hog(t, path)
				write(t, q, batch...)
			}
			assert.Empty(t, stored(t, q))
			write(t, q, changes(pool.OpPut, 0, c.batch, c.size/4)...)
		})
	}
}

func TestOnAFullDiskNothingIsDeletedThatCannotBeReplaced(t *testing.T) {
	if !asUser(t, 0) {
		return
	}
	path := smallDisk(t)
	db := open(t, path)
	q, puts := db.Queue("q"), changes(pool.OpPut, 1, 3, 10)
	write(t, q, puts...)
	hog(t, path)

	merge := append(changes(pool.OpDelete, 1, 1, 0), changes(pool.OpPut, 2, 1, 100_000)...)
	require.ErrorIs(t, q.Write(t.Context(), merge), syscall.ENOSPC)
	assert.Equal(t, recordsOf(puts), stored(t, q))

	ends := append([]pool.Change{fail(3, "3", strings.Repeat("long ", 20_000))}, changes(pool.OpDelete, 1, 1, 0)...)
	require.ErrorIs(t, q.Write(t.Context(), ends), syscall.ENOSPC)
	assert.Equal(t, recordsOf(puts[1:]), stored(t, q), "the delete stands")

	quota, err := db.Calendar(strings.Repeat("a name that needs more pages", 1000), 10, daily)
	require.NoError(t, err)
	require.ErrorIs(t, quota.WaitN(t.Context(), 10), ticker.ErrUnavailable)

	require.NoError(t, os.Remove(path+".hog"))
	write(t, q, ends...)
	assert.Equal(t, recordsOf(puts[1:2]), stored(t, q))
	require.Len(t, failed(t, q), 1)
	require.NoError(t, quota.WaitN(t.Context(), 10), "the refused charge cost nothing")

	hog(t, path)
	require.NoError(t, q.Forget(t.Context(), failed(t, q)[0].ID))
	assert.Empty(t, failed(t, q))
}

func TestOpenOnAFullDiskSaysSoAndWorksOnceThereIsRoom(t *testing.T) {
	if !asUser(t, 0) {
		return
	}
	path := smallDisk(t)
	for jobs := range int64(2) { // a new file, and then one with a job
		hog(t, path)
		_, err := sqlitestore.Open(path)
		require.ErrorContains(t, err, "full")
		require.NoError(t, os.Remove(path+".hog"))
		db := open(t, path)
		assert.Len(t, stored(t, db.Queue("q")), int(jobs))
		write(t, db.Queue("q"), changes(pool.OpPut, 1, 1, 10)...)
		require.NoError(t, db.Close())
	}
}

func TestWhatIsReadOnlyIsRefusedAndLeftAsItIs(t *testing.T) {
	if !asUser(t, 1000) {
		return
	}
	path := newPath(t)
	dir, db := filepath.Dir(path), open(t, path)
	write(t, db.Queue("q"), changes(pool.OpPut, 1, 1, 10)...)
	require.NoError(t, db.Close())
	before := contents(t, path)

	require.NoError(t, os.Chmod(dir, 0o500))
	_, err := sqlitestore.Open(filepath.Join(dir, "new.db"))
	assert.ErrorIs(t, err, fs.ErrPermission)
	_, err = sqlitestore.Open(path)
	assert.ErrorContains(t, err, "folder must be writable")
	require.NoError(t, os.Chmod(dir, 0o700))

	require.NoError(t, os.Chmod(path, 0o400))
	_, err = sqlitestore.Open(path)
	assert.ErrorIs(t, err, fs.ErrPermission)
	require.NoError(t, os.Chmod(path, 0o600))

	assert.Equal(t, before, contents(t, path))
	assert.Len(t, stored(t, open(t, path).Queue("q")), 1)
}

func TestEachCommitIsSyncedBeforeItsCallReturns(t *testing.T) {
	const rounds = 5
	if os.Getenv(rerunVar) != "" {
		db := open(t, newPath(t))
		q, quota := db.Queue("q"), calendar(t, db, 100, daily)
		fmt.Println("returned")
		for id := range int64(rounds) {
			for _, op := range []pool.Op{pool.OpPut, pool.OpDelete, pool.OpPut, pool.OpFail} {
				write(t, q, changes(op, 100*id, 100, 100)...)
				fmt.Println("returned")
			}
			require.NoError(t, quota.WaitN(t.Context(), 1))
			fmt.Println("returned")
		}
		return
	}
	trace := filepath.Join(t.TempDir(), "trace")
	out, err := rerun(t, tool(t, "strace"), "-f", "-y", "-o", trace, "-e", "trace=write,pwrite64,fsync,fdatasync").CombinedOutput()
	require.NoError(t, err, "%s", out)
	text, err := os.ReadFile(trace)
	require.NoError(t, err)

	calls := strings.Split(string(text), `"returned\n"`)
	require.Len(t, calls, 5*rounds+2)
	onLog := regexp.MustCompile(`(pwrite64|fsync|fdatasync)\(\d+<[^>]*-wal>`)
	for i, call := range calls[1 : len(calls)-1] {
		var steps string
		for _, match := range onLog.FindAllStringSubmatch(call, -1) {
			steps += match[1] + " "
		}
		require.Regexp(t, `pwrite64 f(data)?sync $`, steps, "call %d", i)
		if i > 0 { // the first also syncs the log's header and the folder
			assert.Equal(t, 1, strings.Count(call, "sync("), "call %d", i)
		}
	}
}
