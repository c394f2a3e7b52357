package httplimit_test

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/internal/testserver"
	"github.com/drip/drip/ticker"
)

// fetchFromNginx has 16 callers fetch pages from an nginx that allows limit a second.
// It returns how many pages failed, how many attempts were refused, and the transport's last rate.
func fetchFromNginx(t *testing.T, limit int, pages int64, cfg httplimit.Config) (failed, refused int64, rate float64) {
	addr := testserver.Start(t, testserver.Nginx(limit, 5)).Addr
	base := &http.Transport{MaxIdleConnsPerHost: 16}
	defer base.CloseIdleConnections()
	var started, failures, refusals atomic.Int64
	cfg.Base = roundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := base.RoundTrip(req)
		if err == nil && resp.StatusCode == http.StatusTooManyRequests {
			refusals.Add(1)
		}
		return resp, err
	})
	transport := must(httplimit.NewTransport(cfg))
	client := &http.Client{Transport: transport}
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			for started.Add(1) <= pages {
				resp, err := httplimit.Check(client.Get("http://" + addr))
				if err != nil {
					failures.Add(1)
					continue
				}
				assert.Equal(t, "ok\n", string(must(io.ReadAll(resp.Body))))
				assert.NoError(t, resp.Body.Close())
			}
		})
	}
	callers.Wait()
	return failures.Load(), refusals.Load(), transport.Rate(addr).PerSecond()
}

// The bounds are wide, for a busy machine. The nginx section of ../bench is the exact run.
func TestAdaptiveFindsTheLimitOfARealNginx(t *testing.T) {
	const limit = 50
	failed, _, _ := fetchFromNginx(t, limit, 16, httplimit.Config{Rate: ticker.Unlimited(), MaxAttempts: 1})
	assert.Positive(t, failed, "the limit bites")

	failed, refused, rate := fetchFromNginx(t, limit, 200, httplimit.Config{Rate: perSecond(5 * limit), Adaptive: true})
	assert.Zero(t, failed)
	assert.Less(t, refused, int64(25))
	assert.InEpsilon(t, limit, rate, 0.5)
}
