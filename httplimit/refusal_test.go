package httplimit_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

func TestWhatIsRetried(t *testing.T) {
	for _, tt := range []struct {
		method, sends string
		status        int
		answers       string
		want          int
	}{
		{"POST", "", 429, "", 200},
		{"POST", "", 403, "Retry-After: 1", 200},
		{"GET", "", 403, "", 403},
		{"GET", "", 500, "Retry-After: 1", 500},
		{"GET", "", 503, "", 200},
		{"HEAD", "", 529, "", 200},
		{"POST", "", 503, "Retry-After: 1", 503},
		{"PUT", "", 503, "", 503},
		{"POST", "", 529, "", 529},
		{"POST", "Idempotency-Key", 503, "", 200},
		{"POST", "X-Idempotency-Key", 503, "", 200},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, httplimit.Config{Rate: perSecond(10)}, first(tt.status, tt.answers))
			req := httptest.NewRequest(tt.method, site, http.NoBody)
			req.Header.Set(tt.sends, "1")
			status, err := r.do(req)
			require.NoError(t, err)
			assert.Equal(t, tt.want, status, "%+v", tt)
		})
	}
}

func TestABodyIsSentAgainOnlyThroughGetBody(t *testing.T) {
	for name, tt := range map[string]struct {
		getBody func() (io.ReadCloser, error)
		want    []string
	}{
		"works":   {func() (io.ReadCloser, error) { return newBody("again"), nil }, []string{"first", "again"}},
		"fails":   {func() (io.ReadCloser, error) { return nil, errors.New("gone") }, []string{"first"}},
		"missing": {nil, []string{"first"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var got []string
			refusal := newBody("slow down")
			r := newRig(t, httplimit.Config{Rate: perSecond(10)}, func(n int, req *http.Request) *http.Response {
				text, err := io.ReadAll(req.Body)
				require.NoError(t, err)
				got = append(got, string(text))
				resp := first(429, "")(n, req)
				if n == 1 {
					resp.Body = refusal
				}
				return resp
			})
			original := newBody("first")
			req := httptest.NewRequest(http.MethodPost, site, original)
			req.GetBody = tt.getBody
			resp, err := r.RoundTrip(req)
			require.NoError(t, err)
			assert.Equal(t, tt.want, got, name)
			assert.Same(t, original, req.Body, "the caller's request is unchanged")
			assert.Equal(t, resp.StatusCode == 200, refusal.closed, "a refusal is closed unless it is returned")
		})
	}
}

func TestNoBodyIsFetchedForARetryThatIsNeverSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: perSecond(10)}, first(429, "Retry-After: 9"))
		fetched := 0
		req := httptest.NewRequestWithContext(within(t, time.Second), http.MethodPost, site, newBody("x"))
		req.GetBody = func() (io.ReadCloser, error) {
			fetched++
			return newBody("x"), nil
		}
		status, err := r.do(req)
		require.NoError(t, err)
		assert.Equal(t, 429, status)
		assert.Zero(t, fetched)
	})
}

func TestRetriesReuseTheConnection(t *testing.T) {
	var connections atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Retry-After-Ms", "1")
		text, _ := io.ReadAll(req.Body)
		http.Error(w, string(text), http.StatusTooManyRequests)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()

	transport, err := httplimit.NewTransport(httplimit.Config{Rate: ticker.Unlimited(), Base: &http.Transport{MaxConnsPerHost: 1}})
	require.NoError(t, err)
	client := &http.Client{Transport: transport}
	post := func() {
		resp, err := client.Post(server.URL, "text/plain", strings.NewReader("hello"))
		require.NoError(t, err)
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Equal(t, "hello\n", string(text))
	}
	post()
	assert.EqualValues(t, 1, connections.Load())
	client.CloseIdleConnections()
	post()
	assert.EqualValues(t, 2, connections.Load())
}
