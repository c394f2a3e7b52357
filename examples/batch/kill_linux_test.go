package main

import (
	"encoding/binary"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/testprog"
)

// watchOpens returns a function that says how often files in dir have been opened
// since. The kernel counts, so the answer does not rest on the program's own records.
func watchOpens(t *testing.T, dir string) func() int {
	fd, err := syscall.InotifyInit1(syscall.IN_NONBLOCK | syscall.IN_CLOEXEC)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, syscall.Close(fd)) })
	_, err = syscall.InotifyAddWatch(fd, dir, syscall.IN_OPEN)
	require.NoError(t, err)
	opens, buf := 0, make([]byte, 1<<20)
	return func() int {
		n, _ := syscall.Read(fd, buf) // -1 if there is nothing new
		for at := 0; at < n; {
			var event struct{ Watch, Mask, Cookie, NameLen uint32 }
			size, err := binary.Decode(buf[at:], binary.NativeEndian, &event)
			assert.NoError(t, err)
			if event.Mask&syscall.IN_ISDIR == 0 {
				opens++
			}
			at += size + int(event.NameLen)
		}
		return opens
	}
}

func TestAfterAKillItRereadsOnlyTheFilesThatWereOpen(t *testing.T) {
	const workers = 4
	names := strings.Fields("in/" + strings.Join(numbered(300), " in/"))
	tree(t, names...)
	// The first file never ends, so none of the sums after it can be printed.
	require.NoError(t, os.Truncate(names[0], 1<<36))
	opens := watchOpens(t, "in")

	p := testprog.Start(t, "", "-workers", strconv.Itoa(workers), "-files", "200/s", "-burst", "65536", "in")
	require.Eventually(t, func() bool { return opens() >= 100 }, time.Minute, time.Millisecond)
	p.Signal(os.Kill)
	require.Equal(t, -1, p.Wait())

	require.NoError(t, os.Truncate(names[0], 1))
	p = testprog.Start(t, "", "in")
	require.Zero(t, p.Wait(), p.Stderr.String())
	assert.InDelta(t, len(names), opens(), workers)
	assert.Equal(t, sha256sum(t, names...), p.Stdout.String())
}

func TestItStopsWhenItCannotSave(t *testing.T) {
	tree(t, numbered(100)...)
	self, err := os.Executable()
	require.NoError(t, err)
	full := command(t, "prlimit", "--fsize=1000", self, ".")
	full.Env = append(os.Environ(), "DRIP_TEST_CHILD=1")
	out, err := full.CombinedOutput()
	require.Error(t, err)
	assert.Equal(t, 1, strings.Count(string(out), "cannot save progress"), string(out))

	// The state file ends in half an entry.
	p := testprog.Start(t, "", ".")
	require.Zero(t, p.Wait(), p.Stderr.String())
	assert.Contains(t, p.Stderr.String(), "resuming")
	assert.Equal(t, sha256sum(t, numbered(100)...), p.Stdout.String())
}
