//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/internal/testprog"
	"github.com/drip/drip/ticker"
)

func TestMain(m *testing.M) {
	testprog.Main(main)
	goleak.VerifyTestMain(m)
}

// tree makes a directory the current one, and fills it with files of growing size.
func tree(t *testing.T, names ...string) {
	t.Chdir(t.TempDir())
	for i, name := range names {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(t, os.WriteFile(name, []byte(strings.Repeat("x", 500*i)), 0o600))
	}
}

func numbered(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("%03d", i))
	}
	return names
}

// command is exec.Command, but outside CI it skips the test if the program is missing.
func command(t *testing.T, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	if cmd.Err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is not installed; these tests use GNU coreutils and findutils", program)
	}
	return cmd
}

func sha256sum(t *testing.T, paths ...string) string {
	out, err := command(t, "sha256sum", paths...).Output()
	require.NoError(t, err)
	return string(out)
}

func TestItAgreesWithSha256sumInOrder(t *testing.T) {
	names := []string{"a/empty", "a/with space", "b\\slash", "c\nnewline", "d/e/larger than the burst", "é"}
	tree(t, names...)
	require.NoError(t, os.Symlink("a", "link"))
	p := testprog.Start(t, "", "-burst", "1000", ".")
	require.Zero(t, p.Wait(), p.Stderr.String())
	assert.Equal(t, sha256sum(t, names...), p.Stdout.String())
	assert.NoFileExists(t, *state)
}

func TestItAgreesWithSha256sumOnGosOwnSource(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads over 100 MB")
	}
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(t, err)
	src := filepath.Join(strings.TrimSpace(string(goroot)), "src")
	paths, err := command(t, "find", src+"/", "-type", "f").Output()
	require.NoError(t, err)

	t.Chdir(t.TempDir())
	p := testprog.Start(t, "", "-files", "50000/s", "-bytes", "1e9/s", src)
	require.Zero(t, p.Wait(), p.Stderr.String())
	assert.Len(t, p.Stdout.Lines(), strings.Count(string(paths), "\n"))

	check := command(t, "sha256sum", "--check", "--strict", "--quiet", "-")
	check.Stdin = strings.NewReader(p.Stdout.String())
	out, err := check.CombinedOutput()
	assert.NoError(t, err, string(out))
}

func TestALargeFileIsReadAtTheRate(t *testing.T) {
	tree(t, numbered(8)...)
	synctest.Test(t, func(t *testing.T) {
		quota, err := ticker.NewMeter(ticker.Per(1000, time.Second), 1000)
		require.NoError(t, err)
		s, f, start := &summer{quota: quota, burst: 1000}, file{path: "007", size: 3500}, time.Now()
		require.NoError(t, quota.WaitN(t.Context(), s.firstPart(f)))
		_, err = s.sum(t.Context(), f)
		require.NoError(t, err)
		assert.Equal(t, 2500*time.Millisecond, time.Since(start))
	})
}

func TestItResumesAfterCtrlCAndRereadsOnlyWhatChanged(t *testing.T) {
	names := numbered(100)
	tree(t, names...)
	p := testprog.Start(t, "", "-files", "20/s", ".")
	p.Await(&p.Stdout, 3)
	p.Signal(os.Interrupt)
	require.Equal(t, 1, p.Wait())
	assert.Contains(t, p.Stderr.String(), "interrupted")
	done := len(p.Stdout.Lines())

	require.NoError(t, os.WriteFile(names[1], []byte("changed"), 0o600))
	p = testprog.Start(t, "", ".")
	require.Zero(t, p.Wait(), p.Stderr.String())
	assert.Contains(t, p.Stderr.String(), fmt.Sprintf("resuming: %d of 100 files", done-1))
	assert.Equal(t, sha256sum(t, names...), p.Stdout.String())
}

func TestItListsTheFilesThatFailedAndGoesOn(t *testing.T) {
	tree(t, "a", "b", "c")
	p := testprog.Start(t, "", "-files", "1/s", ".")
	p.Await(&p.Stdout, 1)
	require.NoError(t, os.Remove("b"))
	assert.Equal(t, 1, p.Wait())
	assert.Equal(t, sha256sum(t, "a", "c"), p.Stdout.String())
	assert.Contains(t, p.Stderr.String(), "1 failed:\nopen b: no such file")
}

func TestItLeavesAFileThatIsNotItsOwnAlone(t *testing.T) {
	tree(t, "a", "notes")
	p := testprog.Start(t, "", "-state", "notes", ".")
	assert.Equal(t, 1, p.Wait())
	assert.Contains(t, p.Stderr.String(), "notes is not a state file")
	assert.FileExists(t, "notes")
}
