package sdks

import (
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

func limitAzure(options *policy.ClientOptions) error {
	transport, err := httplimit.NewTransport(httplimit.Config{
		Rate: ticker.Per(100, time.Second), Adaptive: true, MaxAttempts: 6,
		Classify: func(_ *http.Response, _ []byte, v httplimit.Verdict) httplimit.Verdict {
			v.Retry = v.Refused
			return v
		},
	})
	if err != nil {
		return err
	}
	options.PerRetryPolicies = append(options.PerRetryPolicies, limitPolicy{transport})
	options.Retry.StatusCodes = []int{408, 500, 502, 504}
	return nil
}

type limitPolicy struct{ transport *httplimit.Transport }

func (p limitPolicy) Do(req *policy.Request) (*http.Response, error) {
	return p.transport.RoundTripVia(req.Raw(), func(raw *http.Request) (*http.Response, error) {
		next := req.Clone(raw.Context())
		next.Raw().Body = raw.Body
		return next.Next()
	})
}
