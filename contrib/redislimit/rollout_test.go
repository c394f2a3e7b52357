package redislimit_test

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/ticker"
)

const firstRelease = "9251351"

// buildReleased returns the path of testdata/released, built against the first release.
func buildReleased(t *testing.T) string {
	archive, err := exec.Command("git", "-C", "../..", "archive", "--format=zip", firstRelease).Output()
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("this needs a clone with its history:", err)
	}
	require.NoError(t, err)
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	require.NoError(t, err)
	root := t.TempDir()
	dir := filepath.Join(root, "contrib", "redislimit", "released")
	require.NoError(t, os.CopyFS(root, files))
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/released")))

	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "released.exe")
	build.Dir = dir
	out, err := build.CombinedOutput()
	require.NoError(t, err, string(out))
	return filepath.Join(dir, "released.exe")
}

// An oldProcess runs the released code, once for each thing that it is asked.
type oldProcess struct {
	t       *testing.T
	program string
	flags   []string
}

func (p oldProcess) run(flags ...string) string {
	p.t.Helper()
	out, err := exec.CommandContext(p.t.Context(), p.program, append(flags, p.flags...)...).CombinedOutput()
	assert.NoError(p.t, err, string(out))
	return string(out)
}

func (p oldProcess) expect(n int, want time.Duration) {
	p.t.Helper()
	wait, err := time.ParseDuration(p.run("-try", fmt.Sprint(n)))
	require.NoError(p.t, err)
	assert.Equal(p.t, want == 0, wait == 0)
	assert.InDelta(p.t, want, wait, slack)
}

func TestARolloutFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	program := buildReleased(t)
	start := func(t *testing.T, r ticker.Rate, burst int) (*network, oldProcess) {
		n := newNetwork(t, 2*ms)
		return n, oldProcess{t, program, []string{"-redis", n.Addr, "-key", key, "-rate", r.String(), "-burst", fmt.Sprint(burst)}}
	}

	t.Run("each sees what the other took", func(t *testing.T) {
		n, old := start(t, hourly, 10)
		p := n.process(hourly, 10)
		old.expect(4, 0)
		p.expect(7, time.Hour)
		p.expect(3, 0)
		old.expect(4, time.Hour)
		old.expect(3, 0)
		p.expect(1, time.Hour)
		assert.Equal(t, "1", n.admin.HGet(t.Context(), key, "v").Val())
	})

	t.Run("each obeys the other's hold", func(t *testing.T) {
		n, old := start(t, hourly, 10)
		p := n.process(hourly, 10)
		old.run("-hold", "5h")
		p.expect(1, 5*time.Hour)
		p.expect(3, 7*time.Hour)
		require.NoError(t, p.Hold(t.Context(), time.Hour))
		old.expect(1, 5*time.Hour)
		require.NoError(t, p.Hold(t.Context(), 8*time.Hour))
		old.expect(3, 10*time.Hour)
	})

	t.Run("the old sees reservations, refunds and debts", func(t *testing.T) {
		n, old := start(t, hourly, 10)
		p := n.process(hourly, 10)
		mustCharge(t, p, 8)(3)
		mustCharge(t, p, 1)(9)
		p.expect(1, 3*time.Hour)
		old.expect(1, 3*time.Hour)
		_, leave := p.join(t.Context())
		old.expect(1, 4*time.Hour)
		leave()
		p.expect(1, 3*time.Hour)
		old.expect(1, 3*time.Hour)
	})

	t.Run("a key that the old wrote last is read as time", func(t *testing.T) {
		n, old := start(t, hourly, 10)
		old.expect(10, 0)
		n.process(perSecond(100), 1).expect(1, 10*time.Hour)
		old.expect(1, time.Hour)
	})

	for name, rates := range map[string]struct{ old, current int }{"the same": {200, 200}, "raised": {100, 200}, "lowered": {200, 100}} {
		t.Run("under load, with the limit "+name, func(t *testing.T) {
			n, old := start(t, perSecond(rates.old), 1)
			p := n.process(perSecond(rates.current), 1)
			ctx, cancel := context.WithCancel(t.Context())
			stamps := make(chan []string)
			go func() {
				var ours []string
				for p.Wait(ctx) == nil {
					ours = append(ours, time.Now().Format(time.RFC3339Nano))
				}
				stamps <- ours
			}()
			theirs := strings.Fields(old.run("-load", "25"))
			cancel()
			ours := <-stamps
			assert.Len(t, theirs, 100)
			assert.Greater(t, len(ours), 10)
			times, err := ratetest.Stamps(append(ours, theirs...))
			require.NoError(t, err)
			// A busy machine can stall a caller between its permit and its stamp, so this allows for 50 ms.
			assert.Less(t, ratetest.Burst(times, 200), 1+200*0.05)
		})
	}
}
