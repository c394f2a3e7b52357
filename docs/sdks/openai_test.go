package sdks

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/webhooks"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// openAIPoster returns a function that posts a name, and checks that the service got
// all of it. refuse may answer in the service's place.
//
// Every service of the SDK sends its requests through the same code. This one is
// used because the SDK's root package takes minutes to compile.
func openAIPoster(t *testing.T, refuse func(http.ResponseWriter) bool) func(name string) error {
	client := &http.Client{Transport: serve(t, func(w http.ResponseWriter, req *http.Request) {
		var in struct{ Name string }
		if assert.NoError(t, json.NewDecoder(req.Body).Decode(&in)) && !refuse(w) {
			reply(w, 200, fmt.Sprintf(`{"name": %q}`, in.Name))
		}
	})}
	options, err := openAIOptions()
	require.NoError(t, err)
	service := webhooks.NewWebhookService(append(options, option.WithHTTPClient(client), option.WithBaseURL(endpoint), option.WithAPIKey("dummy"))...)
	return func(name string) error {
		made, err := service.New(t.Context(), webhooks.WebhookNewParams{Name: name})
		if err == nil {
			assert.Equal(t, name, made.Name)
		}
		return err
	}
}

func openAIError(code string) string {
	return fmt.Sprintf(`{"error": {"message": "no", "type": %[1]q, "param": null, "code": %[1]q}}`, code)
}

func TestOpenAIsRateLimitIsWaitedOutAndLosesNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit, named := bucket{perSecond: 2}, ban{}
		post := openAIPoster(t, func(w http.ResponseWriter) bool {
			named.inForce()
			wait := limit.take()
			if wait > 0 {
				named.impose(wait)
				reply(w, 429, openAIError("rate_limit_exceeded"), "Retry-After-Ms", fmt.Sprint(wait.Milliseconds()), "Retry-After", "1",
					"X-RateLimit-Remaining-Requests", "0", "X-RateLimit-Reset-Requests", "6m0s")
			}
			return wait > 0
		})
		took := allSucceed(t, 200, func(i int) error { return post(strings.Repeat(strconv.Itoa(i), 3000)) })
		assert.Less(t, took, 120*time.Second, "the limit allows 99 s")
		assert.Positive(t, limit.refused)
		assert.Zero(t, named.ignored)
	})
}

func TestHowOftenEachOpenAIErrorIsSent(t *testing.T) {
	for _, tt := range []struct {
		status       int
		code, advice string
		want         int
	}{
		{429, "insufficient_quota", "", 6},
		{429, "rate_limit_exceeded", "", 6},
		{429, "rate_limit_exceeded", "false", 1},
		{500, "server_error", "", 6},
		{503, "server_error", "false", 1},
		{400, "invalid_request_error", "", 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			requests := 0
			post := openAIPoster(t, func(w http.ResponseWriter) bool {
				requests++
				reply(w, tt.status, openAIError(tt.code), "X-Should-Retry", tt.advice)
				return true
			})
			var apiErr interface{ RawJSON() string }
			require.ErrorAs(t, post("hello"), &apiErr)
			assert.Contains(t, apiErr.RawJSON(), tt.code)
			assert.Equal(t, tt.want, requests, "%+v", tt)
		})
	}
}
