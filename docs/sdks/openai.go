package sdks

import (
	"bytes"
	"net/http"
	"time"

	"github.com/openai/openai-go/v3/option"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

func openAIOptions(base http.RoundTripper) ([]option.RequestOption, error) {
	transport, err := httplimit.NewTransport(httplimit.Config{
		Base: base, Rate: ticker.Per(500, time.Minute), Adaptive: true, MaxAttempts: 6,
		Classify: func(resp *http.Response, body []byte, v httplimit.Verdict) httplimit.Verdict {
			if bytes.Contains(body, []byte("insufficient_quota")) {
				return httplimit.Verdict{}
			}
			if s := resp.StatusCode; s == 408 || s == 409 || s >= 500 {
				v.Retry = resp.Header.Get("X-Should-Retry") != "false"
			}
			return v
		},
	})
	if err != nil {
		return nil, err
	}
	return []option.RequestOption{option.WithHTTPClient(&http.Client{Transport: transport}), option.WithMaxRetries(0)}, nil
}
