package httplimit_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/ticker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ms = ratetest.Millis

func perSecond(n int) ticker.Rate { return ticker.Per(n, time.Second) }

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// A rig is a client whose requests are logged and answered in memory.
type rig struct {
	*httplimit.Transport
	*ratetest.Log
	t *testing.T
}

// newRig returns a rig whose nth attempt, from 1, gets answer(n, req). Without one, all get a 200.
func newRig(t *testing.T, cfg httplimit.Config, answer func(n int, req *http.Request) *http.Response) *rig {
	t.Helper()
	r := &rig{Log: ratetest.NewLog(), t: t}
	var attempts atomic.Int64
	cfg.Base = roundTripFunc(func(req *http.Request) (*http.Response, error) {
		r.Add()
		if req.Body != nil {
			defer req.Body.Close()
		}
		if answer == nil {
			return response(200, ""), nil
		}
		return answer(int(attempts.Add(1)), req), nil
	})
	var err error
	r.Transport, err = httplimit.NewTransport(cfg)
	require.NoError(t, err)
	return r
}

// do returns the status of the response to req.
func (r *rig) do(req *http.Request) (int, error) {
	resp, err := r.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func (r *rig) get(url string) int {
	status, err := r.do(httptest.NewRequest(http.MethodGet, url, http.NoBody))
	if err != nil {
		r.t.Error(err)
	}
	return status
}

// getTogether makes n requests at once, and waits for them.
func (r *rig) getTogether(n int, url string) {
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() { r.get(url) })
	}
	wg.Wait()
}

// response takes headers as "Name: value | Name: value".
func response(status int, headers string) *http.Response {
	resp := &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}
	for header := range strings.SplitSeq(headers, " | ") {
		if name, value, ok := strings.Cut(header, ": "); ok {
			resp.Header.Add(name, value)
		}
	}
	return resp
}

// first answers the first attempt as given, and the others with a 200.
func first(status int, headers string) func(int, *http.Request) *http.Response {
	return func(n int, _ *http.Request) *http.Response {
		if n == 1 {
			return response(status, headers)
		}
		return response(200, "")
	}
}

func always(status int, headers string) func(int, *http.Request) *http.Response {
	return func(int, *http.Request) *http.Response { return response(status, headers) }
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	t.Cleanup(cancel)
	return ctx
}

// A body records whether it was closed.
type body struct {
	io.Reader
	closed bool
}

func newBody(text string) *body { return &body{Reader: strings.NewReader(text)} }

func (b *body) Close() error {
	b.closed = true
	return nil
}
