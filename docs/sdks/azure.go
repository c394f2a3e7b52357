package sdks

import (
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

func limitAzure(options *policy.ClientOptions, base http.RoundTripper) error {
	transport, err := httplimit.NewTransport(httplimit.Config{
		Base: base, Rate: ticker.Per(100, time.Second), Adaptive: true, MaxAttempts: 6,
		Classify: func(resp *http.Response, _ []byte, v httplimit.Verdict) httplimit.Verdict {
			switch resp.StatusCode {
			case 408, 500, 502, 503, 504:
				v.Retry = true
			}
			return v
		},
	})
	if err != nil {
		return err
	}
	options.Transport = &http.Client{Transport: transport}
	options.Retry.MaxRetries = -1
	return nil
}
