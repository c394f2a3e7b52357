package sdks

import (
	"fmt"
	"net/http"
	"time"

	"github.com/google/go-github/v93/github"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

func gitHubOptions(client http.Client) ([]github.ClientOptionsFunc, error) {
	rate := ticker.Per(10, time.Second)
	allRoutes, err := ticker.NewMeter(rate, 1)
	if err != nil {
		return nil, err
	}
	client.Transport, err = httplimit.NewTransport(httplimit.Config{
		Base: client.Transport, Rate: rate, Quota: allRoutes, Spread: true, MaxWait: time.Hour,
		Key: func(req *http.Request) string {
			return fmt.Sprint(github.GetRateLimitCategory(req.Method, req.URL.Path))
		},
		Classify: func(resp *http.Response, _ []byte, v httplimit.Verdict) httplimit.Verdict {
			if v.Refused && resp.Header.Get("X-RateLimit-Remaining") != "0" {
				allRoutes.Hold(min(v.Wait, time.Hour))
			}
			return v
		},
	})
	return []github.ClientOptionsFunc{github.WithHTTPClient(&client), github.WithDisableRateLimitCheck()}, err
}
