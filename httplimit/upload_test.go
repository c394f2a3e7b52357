package httplimit_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

func TestABaseThatSignsACopyOfTheBodyStillSendsTheBody(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = w.Write(must(io.ReadAll(req.Body)))
	}))
	defer server.Close()
	var signed []byte
	transport := must(httplimit.NewTransport(httplimit.Config{
		Rate: ticker.Unlimited(),
		Base: roundTripFunc(func(req *http.Request) (*http.Response, error) {
			signed = must(io.ReadAll(must(req.GetBody())))
			return server.Client().Transport.RoundTrip(req)
		}),
	}))
	resp, err := (&http.Client{Transport: transport}).Post(server.URL, "text/plain", strings.NewReader("order"))
	require.NoError(t, err)
	defer resp.Body.Close()
	assert.Equal(t, "order", string(signed))
	assert.Equal(t, "order", string(must(io.ReadAll(resp.Body))))
}

func TestARetryCutsOffEveryCopyOfTheLastAttemptsBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			refused *http.Request
			copied  io.Reader
		)
		r := newRig(t, httplimit.Config{Rate: ticker.Unlimited()}, func(n int, req *http.Request) *http.Response {
			if n == 1 {
				refused, copied = req, must(req.GetBody())
				return response(429, "")
			}
			for _, old := range []io.Reader{refused.Body, copied} {
				_, err := io.ReadAll(old)
				require.ErrorContains(t, err, "a later attempt")
			}
			_, err := refused.GetBody()
			require.ErrorContains(t, err, "a later attempt", "it would rewind a shared reader")
			assert.Equal(t, "order", string(must(io.ReadAll(req.Body))))
			return response(200, "")
		})
		status, err := r.do(must(http.NewRequest(http.MethodPost, site, strings.NewReader("order"))))
		require.NoError(t, err)
		assert.Equal(t, 200, status)
	})
}
