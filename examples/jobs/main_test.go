//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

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

func newFile(t *testing.T) string { return filepath.Join(t.TempDir(), "jobs.db") }

func start(t *testing.T, file string, args ...string) service {
	p := testprog.Start(t, "", append(args, "-addr", "127.0.0.1:0", "-db", file)...)
	return service{p, t, strings.Fields(p.Await(&p.Stderr, 1)[0])[2]}
}

func (s service) post(query, job string) int {
	resp, err := http.Post(s.url+"/jobs"+query, "text/plain", strings.NewReader(job))
	require.NoError(s.t, err)
	require.NoError(s.t, resp.Body.Close())
	return resp.StatusCode
}

// postMany returns the lines that the jobs will print.
func (s service) postMany(n int) (lines []string) {
	for i := range n {
		job := fmt.Sprintf("job %d,\n\"é\"", i)
		require.Equal(s.t, http.StatusAccepted, s.post("", job))
		lines = append(lines, fmt.Sprintf("done %q", job))
	}
	return lines
}

// terminate returns the lines of the jobs that were done.
func (s service) terminate() []string {
	s.Signal(syscall.SIGTERM)
	require.Zero(s.t, s.Wait(), s.Stderr.String())
	return s.Stdout.Lines()
}

func TestEveryJobRunsExactlyOnceAcrossRestarts(t *testing.T) {
	file := newFile(t)
	s := start(t, file, "-rate", "1/h", "-work", "0")
	want := s.postMany(50)
	s.Await(&s.Stdout, 1)
	done := s.terminate()

	s = start(t, file, "-rate", "unlimited", "-work", "1h", "-grace", "10ms")
	require.Empty(t, s.terminate(), "the running jobs were cut off")

	s = start(t, file, "-rate", "1000/s", "-work", "1ms", "-capacity", "1")
	s.Await(&s.Stdout, len(want)-len(done))
	assert.ElementsMatch(t, want, append(done, s.terminate()...))

	s = start(t, file, "-rate", "unlimited", "-work", "0", "-workers", "1")
	require.Equal(t, http.StatusAccepted, s.post("", "last"))
	assert.Equal(t, []string{`done "last"`}, s.Await(&s.Stdout, 1)[:1])
}

func TestAcceptedJobsSurviveAKillAndKeepTheirDelays(t *testing.T) {
	file := newFile(t)
	s := start(t, file, "-work", "1h")
	require.Equal(t, http.StatusAccepted, s.post("?in=24h", "tomorrow"))
	want := s.postMany(20)
	s.Signal(os.Kill)
	s.Wait()

	s = start(t, file, "-rate", "unlimited", "-work", "0", "-workers", "1")
	s.Await(&s.Stdout, len(want))
	assert.Equal(t, want, s.terminate())
}

func TestAJobThatKeepsFailingIsListed(t *testing.T) {
	s := start(t, newFile(t), "-rate", "unlimited", "-work", "0")
	require.Equal(t, http.StatusAccepted, s.post("", "fail"))
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		resp, err := http.Get(s.url + "/failed")
		require.NoError(t, err)
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Regexp(t, `^\S+ "fail" "it was asked to"\n$`, string(text))
	}, time.Minute, 20*time.Millisecond)
}

func TestItAnswers429WhenFullAnd400ToNonsense(t *testing.T) {
	s := start(t, newFile(t), "-rate", "1/h", "-capacity", "2", "-work", "0")
	for _, job := range []string{" \r\n", "\xff", strings.Repeat("x", maxJobSize+1)} {
		assert.Equal(t, 400, s.post("", job))
	}
	assert.Equal(t, 400, s.post("?in=soon", "a"))
	require.Equal(t, 202, s.post("", "a"))
	s.Await(&s.Stdout, 1)
	assert.Equal(t, []int{202, 202, 429}, []int{s.post("", "b"), s.post("", "c"), s.post("", "d")})
	assert.Equal(t, []string{`done "a"`}, s.terminate())
}

func TestAFileThatIsNoJobStoreIsReportedAndKept(t *testing.T) {
	file := newFile(t)
	require.NoError(t, os.WriteFile(file, []byte(`["a"]`), 0o600))
	p := testprog.Start(t, "", "-addr", "127.0.0.1:0", "-db", file)
	assert.Equal(t, 1, p.Wait())
	assert.Contains(t, p.Stderr.String(), "not a drip job store")
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, `["a"]`, string(text))
}
