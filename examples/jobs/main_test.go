//go:build unix

package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/internal/testprog"
)

func TestMain(m *testing.M) {
	testprog.Main(main)
	goleak.VerifyTestMain(m)
}

type service struct {
	*testprog.Process
	t   *testing.T
	url string
}

func start(t *testing.T, state string, args ...string) service {
	p := testprog.Start(t, "", append(args, "-addr", "127.0.0.1:0", "-state", state)...)
	return service{p, t, strings.Fields(p.Await(&p.Stderr, 1)[0])[2] + "/jobs"}
}

func (s service) post(job string) int {
	resp, err := http.Post(s.url, "text/plain", strings.NewReader(job))
	require.NoError(s.t, err)
	require.NoError(s.t, resp.Body.Close())
	return resp.StatusCode
}

// terminate returns the lines of the jobs that were done.
func (s service) terminate() []string {
	s.Signal(syscall.SIGTERM)
	require.Zero(s.t, s.Wait(), s.Stderr.String())
	return s.Stdout.Lines()
}

func TestEveryJobRunsExactlyOnceAcrossRestarts(t *testing.T) {
	state := filepath.Join(t.TempDir(), "jobs.json")
	var want []string

	s := start(t, state, "-rate", "5/s", "-work", "10ms", "-soft", "50ms", "-capacity", "200")
	for i := range 200 {
		job := fmt.Sprintf("job %d,\n\"é\"", i)
		require.Equal(t, http.StatusAccepted, s.post(job))
		want = append(want, fmt.Sprintf("done %q", job))
	}
	done := s.terminate()
	require.NotEmpty(t, done)
	require.Less(t, len(done), 200, "there was a backlog")

	s = start(t, state, "-rate", "unlimited", "-work", "1h", "-soft", "50ms", "-hard", "10ms")
	require.Empty(t, s.terminate(), "the running jobs were cut off")

	s = start(t, state, "-rate", "1000/s", "-work", "1ms", "-soft", "1m", "-capacity", "1")
	assert.ElementsMatch(t, want, append(done, s.terminate()...))

	s = start(t, state, "-rate", "unlimited", "-work", "0")
	assert.Empty(t, s.terminate())
}

func TestItAnswers429WhenFullAnd400ToNonsense(t *testing.T) {
	s := start(t, filepath.Join(t.TempDir(), "jobs.json"), "-rate", "1/h", "-capacity", "2", "-work", "0", "-soft", "0")
	for _, job := range []string{" \r\n", "\xff", strings.Repeat("x", maxJobSize+1)} {
		assert.Equal(t, 400, s.post(job))
	}
	require.Equal(t, 202, s.post("a"))
	s.Await(&s.Stdout, 1)
	assert.Equal(t, []int{202, 202, 429}, []int{s.post("b"), s.post("c"), s.post("d")})
	assert.Equal(t, []string{`done "a"`}, s.terminate())
}

func TestADamagedStateFileIsReportedAndKept(t *testing.T) {
	state := filepath.Join(t.TempDir(), "jobs.json")
	require.NoError(t, os.WriteFile(state, []byte(`["a", `), 0o600))
	p := testprog.Start(t, "", "-addr", "127.0.0.1:0", "-state", state)
	assert.Equal(t, 1, p.Wait())
	assert.Contains(t, p.Stderr.String(), "is not a JSON list of jobs")
	text, err := os.ReadFile(state)
	require.NoError(t, err)
	assert.Equal(t, `["a", `, string(text))
}
