package sdks

import (
	"context"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/pool"
)

func awsConfig(url string) aws.Config {
	return aws.Config{
		Region: "us-east-1", BaseEndpoint: &url,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "dummy", SecretAccessKey: "dummy", SessionToken: "session"}, nil
		}),
	}
}

// sqsSender returns a function that sends a message to a queue. throttle may answer in the queue's place.
func sqsSender(t *testing.T, throttle func(http.ResponseWriter) bool, adjust ...func(*aws.Config)) func(message string) error {
	cfg := awsConfig(endpoint)
	cfg.HTTPClient = &http.Client{Transport: serve(t, func(w http.ResponseWriter, req *http.Request) {
		var in struct{ MessageBody string }
		if assert.NoError(t, json.NewDecoder(req.Body).Decode(&in)) && !throttle(w) {
			// The SDK fails the call unless this is the sum of the whole message.
			reply(w, 200, fmt.Sprintf(`{"MessageId": "1", "MD5OfMessageBody": "%x"}`, md5.Sum([]byte(in.MessageBody))))
		}
	})}
	for _, f := range adjust {
		f(&cfg)
	}
	client, err := limitedSQS(cfg)
	require.NoError(t, err)
	return func(message string) error {
		_, err := client.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: aws.String(endpoint + "1/q"), MessageBody: &message})
		return err
	}
}

const throttled = `{"__type": "com.amazonaws.sqs#ThrottlingException", "message": "Rate exceeded"}`

func TestAWSThrottlingWithA400SlowsTheCallsAndLosesNone(t *testing.T) {
	for name, refuse := range map[string]func(http.ResponseWriter){
		"named in the body": func(w http.ResponseWriter) { reply(w, 400, throttled) },
		"named in a header": func(w http.ResponseWriter) { reply(w, 400, `{}`, "X-Amzn-Errortype", "ThrottlingException") },
	} {
		synctest.Test(t, func(t *testing.T) {
			limit := bucket{perSecond: 30}
			send := sqsSender(t, func(w http.ResponseWriter) bool {
				over := limit.take() > 0
				if over {
					refuse(w)
				}
				return over
			})
			took := allSucceed(t, 400, func(i int) error { return send(strconv.Itoa(i)) })
			assert.Less(t, took, 20*time.Second, "the limit allows 12.3 s")
			assert.Less(t, limit.refused, 40, name)
		})
	}
}

func TestAWSIsSentNothingDuringAWaitAndARetriedMessageArrivesWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			wait     ban
			requests int
		)
		send := sqsSender(t, func(w http.ResponseWriter) bool {
			if requests++; requests == 10 {
				wait.impose(1500 * time.Millisecond)
			}
			active := wait.inForce()
			if active {
				reply(w, 400, throttled, "X-Amz-Retry-After", "1500")
			}
			return active
		})
		allSucceed(t, 40, func(i int) error { return send(strings.Repeat(strconv.Itoa(i), 10_000)) })
		assert.Greater(t, requests, 40)
		assert.Zero(t, wait.ignored)
	})
}

func TestEveryCodeThatTheSDKTakesForThrottlingIsARefusal(t *testing.T) {
	require.NotEmpty(t, retry.DefaultThrottleErrorCodes)
	for code := range retry.DefaultThrottleErrorCodes {
		_, err := httplimit.Check(&http.Response{StatusCode: 400, Header: http.Header{"X-Amzn-Errortype": {code}}}, nil)
		assert.ErrorAs(t, err, new(*pool.ThrottledError), code)
	}
}

func TestAWSIsSentNothingDuringAnHoursWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		requests := 0
		send := sqsSender(t, func(w http.ResponseWriter) bool {
			requests++
			reply(w, 400, throttled, "Retry-After", "3600")
			return true
		})
		for range 3 {
			_, err := httplimit.Check(nil, send("hello"))
			require.ErrorAs(t, err, new(*httplimit.HeldError))
			require.ErrorAs(t, err, new(*pool.ThrottledError))
		}
		assert.Equal(t, 1, requests)
	})
}

func TestAWSAttemptsDoNotMultiply(t *testing.T) {
	for want, adjust := range map[int][]func(*aws.Config){6: nil, 1: {func(cfg *aws.Config) { cfg.RetryMaxAttempts = 1 }}} {
		synctest.Test(t, func(t *testing.T) {
			requests := 0
			send := sqsSender(t, func(w http.ResponseWriter) bool {
				requests++
				reply(w, 429, throttled)
				return true
			}, adjust...)
			require.ErrorContains(t, send("hello"), "ThrottlingException")
			assert.Equal(t, want, requests)
		})
	}
}
