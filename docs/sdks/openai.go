package sdks

import (
	"time"

	"github.com/openai/openai-go/v3/option"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

func openAIOptions() ([]option.RequestOption, error) {
	transport, err := httplimit.NewTransport(httplimit.Config{Rate: ticker.Per(500, time.Minute), Adaptive: true, MaxAttempts: 1})
	if err != nil {
		return nil, err
	}
	return []option.RequestOption{option.WithMiddleware(transport.RoundTripVia), option.WithMaxRetries(5)}, nil
}
