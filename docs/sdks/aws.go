package sdks

import (
	"bytes"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

func limitAWS(cfg *aws.Config, base http.RoundTripper) error {
	transport, err := httplimit.NewTransport(httplimit.Config{
		Base: base, Rate: ticker.Per(300, time.Second), Adaptive: true, MaxAttempts: 1,
		Classify: func(resp *http.Response, body []byte, v httplimit.Verdict) httplimit.Verdict {
			for code := range retry.DefaultThrottleErrorCodes {
				if strings.Contains(resp.Header.Get("X-Amzn-Errortype"), code) || bytes.Contains(body, []byte(code)) {
					v.Refused = true
					v.Wait, _ = httplimit.RetryAfter(resp)
				}
			}
			return v
		},
	})
	if err != nil {
		return err
	}
	cfg.HTTPClient = &http.Client{Transport: transport}
	cfg.Retryer = func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) { o.MaxAttempts, o.RateLimiter = 6, ratelimit.None })
	}
	return nil
}

func withoutAWSRetries(cfg *aws.Config) {
	cfg.Retryer = func() aws.Retryer { return aws.NopRetryer{} }
}
