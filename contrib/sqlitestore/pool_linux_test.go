package sqlitestore_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachJobIsWrittenAndThenSyncedBeforeSubmitReturns(t *testing.T) {
	const submitters, each = 4, 10
	if os.Getenv(rerunVar) != "" {
		p := restored[string](t, open(t, newPath(t)).Queue("q"))
		p.Resume()
		var wg sync.WaitGroup
		for i := range submitters {
			wg.Go(func() {
				for n := range each {
					job := fmt.Sprintf("job-%d-%d.", i, n)
					assert.NoError(t, p.Submit(t.Context(), job))
					fmt.Println("returned", job)
				}
			})
		}
		wg.Wait()
		return
	}
	trace := filepath.Join(t.TempDir(), "trace")
	out, err := rerun(t, tool(t, "strace"), "-f", "-y", "-s", "5000", "-o", trace, "-e", "trace=write,pwrite64,fsync,fdatasync").CombinedOutput()
	require.NoError(t, err, "%s", out)
	text, err := os.ReadFile(trace)
	require.NoError(t, err)

	var (
		jobs     = regexp.MustCompile(`job-\d+-\d+\.`)
		logWrite = regexp.MustCompile(`pwrite64\(\d+<[^>]*-wal>`)
		syncCall = regexp.MustCompile(`sync\(\d+<([^>]*)>`)
		syncEnd  = regexp.MustCompile(`sync(\(| resumed).* = 0$`) // another thread's call may split its line

		written  []string
		syncing  string
		synced   = map[string]bool{}
		returned int
	)
	for line := range strings.SplitSeq(string(text), "\n") {
		if m := syncCall.FindStringSubmatch(line); m != nil {
			syncing = m[1]
		}
		switch {
		case logWrite.MatchString(line):
			written = append(written, jobs.FindAllString(line, -1)...)
		case syncEnd.MatchString(line) && strings.HasSuffix(syncing, "-wal"):
			for _, job := range written {
				synced[job] = true
			}
		case strings.Contains(line, `"returned `):
			returned++
			require.True(t, synced[jobs.FindString(line)], line)
		}
	}
	assert.Equal(t, submitters*each, returned)
}

func TestOnAFullDiskAPoolRefusesJobsRunsTheRestAndThenTakesMore(t *testing.T) {
	if !asUser(t, 0) {
		return
	}
	path := smallDisk(t)
	db := open(t, path)
	p := restored[string](t, db.Queue("q"))
	var accepted []string
	submit := func(size int) error {
		job := fmt.Sprint(len(accepted), strings.Repeat("x", size))
		err := p.Submit(t.Context(), job)
		if err == nil {
			accepted = append(accepted, job)
		}
		return err
	}
	for range 40 {
		require.NoError(t, submit(20_000))
	}
	hog(t, path)
	require.ErrorContains(t, submit(100_000), "no space left")

	// Only the room that ending jobs leave can take this one, which keeps coming meanwhile.
	p.Resume()
	for began := time.Now(); submit(100_000) != nil; {
		require.Less(t, time.Since(began), time.Minute)
	}
	assert.True(t, assert.ObjectsAreEqual(accepted, p.drain()))
	assert.Empty(t, stored(t, db.Queue("q")))
}
