package sdks

import (
	"context"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheManualShowsEveryLineOfTheSetUpThatIsTested(t *testing.T) {
	page, err := os.ReadFile("../sdks.md")
	require.NoError(t, err)
	shown := map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```go sdks/(\\S+)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		shown[block[1]] += "\n" + block[2]
	}
	for _, name := range []string{"aws.go", "azure.go", "github.go", "openai.go"} {
		source, err := os.ReadFile(name)
		require.NoError(t, err)
		_, afterImports, _ := strings.Cut(string(source), "\n)\n")
		assert.Equal(t, afterImports, shown[name])
	}
}

// endpoint is what the SDKs are told to call. serve's transport dials nothing, so it is only a name.
const endpoint = "http://127.0.0.1:1/"

// serve runs a real HTTP server until the test ends, and returns a transport that
// reaches it. The connections are in memory, so that a synctest clock can skip the
// minutes that services ask for. Requests are handled one at a time.
func serve(t *testing.T, handle http.HandlerFunc) http.RoundTripper {
	l := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	turn := make(chan struct{}, 1)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		defer time.Sleep(5 * time.Millisecond)
		turn <- struct{}{}
		defer func() { <-turn }()
		handle(w, req)
	})}
	go server.Serve(l) //nolint:errcheck // it ends with ErrServerClosed
	base := &http.Transport{DialContext: l.dial, MaxIdleConnsPerHost: callers}
	t.Cleanup(func() {
		base.CloseIdleConnections()
		assert.NoError(t, server.Close())
	})
	return base
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	close(l.closed)
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// reply sends a JSON body. headers are names and values in turn.
func reply(w http.ResponseWriter, status int, body string, headers ...string) {
	w.Header().Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		w.Header().Set(headers[i], headers[i+1])
	}
	w.WriteHeader(status)
	_, _ = w.Write([]byte(body)) // the client's result shows a failure
}

const callers = 32

// allSucceed shares n calls among the callers, and returns how long they took.
func allSucceed(t *testing.T, n int, call func(i int) error) time.Duration {
	var (
		next atomic.Int64
		wg   sync.WaitGroup
	)
	start := time.Now()
	for range callers {
		wg.Go(func() {
			for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
				assert.NoError(t, call(i))
			}
		})
	}
	wg.Wait()
	return time.Since(start)
}

// A bucket is a service's own limit, which holds one second's worth.
type bucket struct {
	perSecond float64
	owed      float64
	last      time.Time
	refused   int
}

// take returns 0 if it admits a request, and otherwise the wait for one.
func (b *bucket) take() time.Duration {
	b.owed, b.last = max(b.owed-b.perSecond*time.Since(b.last).Seconds(), 0), time.Now()
	if over := b.owed + 1 - b.perSecond; over > 0 {
		b.refused++
		return time.Duration(over/b.perSecond*float64(time.Second)).Truncate(time.Millisecond) + time.Millisecond
	}
	b.owed++
	return 0
}

// A ban counts the requests that arrive after a service has said to stop.
type ban struct {
	from, until time.Time
	ignored     int
}

func (b *ban) impose(d time.Duration) { b.from, b.until = time.Now(), time.Now().Add(d) }

// inForce is asked for each request. One that left before the ban's news could arrive is not counted.
func (b *ban) inForce() bool {
	active := time.Now().Before(b.until)
	if active && time.Since(b.from) > 5*time.Millisecond {
		b.ignored++
	}
	return active
}
