package sdks

import (
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

func limitedSQS(cfg aws.Config) (*sqs.Client, error) {
	transport, err := httplimit.NewTransport(httplimit.Config{Rate: ticker.Per(300, time.Second), Adaptive: true, MaxAttempts: 1})
	if err != nil {
		return nil, err
	}
	return sqs.NewFromConfig(cfg, func(o *sqs.Options) {
		client := o.HTTPClient
		o.HTTPClient = smithyhttp.ClientDoFunc(func(req *http.Request) (*http.Response, error) {
			return transport.RoundTripVia(req, client.Do)
		})
		o.Retryer = retry.NewStandard(func(o *retry.StandardOptions) { o.MaxAttempts, o.RateLimiter = 6, ratelimit.None })
	}), nil
}
