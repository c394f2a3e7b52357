package sdks

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/google/go-github/v93/github"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

func gitHubOptions(base http.RoundTripper) ([]github.ClientOptionsFunc, error) {
	rate := ticker.Per(10, time.Second)
	allRoutes, err := ticker.NewMeter(rate, 1)
	if err != nil {
		return nil, err
	}
	transport, err := httplimit.NewTransport(httplimit.Config{
		Base: base, Rate: rate, Quota: allRoutes, Spread: true, MaxWait: time.Hour,
		Key: func(req *http.Request) string {
			return fmt.Sprint(github.GetRateLimitCategory(req.Method, req.URL.Path))
		},
		Classify: func(_ *http.Response, body []byte, v httplimit.Verdict) httplimit.Verdict {
			if bytes.Contains(body, []byte("secondary rate limit")) {
				v = httplimit.Verdict{Refused: true, Retry: true, Wait: cmp.Or(v.Wait, time.Minute)}
				allRoutes.Hold(min(v.Wait, time.Hour))
			}
			return v
		},
	})
	if err != nil {
		return nil, err
	}
	return []github.ClientOptionsFunc{github.WithTransport(transport), github.WithDisableRateLimitCheck()}, nil
}
