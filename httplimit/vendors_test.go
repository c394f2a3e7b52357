package httplimit_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
)

type vendorAnswer struct {
	status        int
	headers, body string
}

func (a vendorAnswer) response() *http.Response {
	resp := response(a.status, a.headers)
	resp.Body, resp.ContentLength = newBody(a.body), int64(len(a.body))
	return resp
}

func googleError(reason string) string {
	return `{"error": {"code": 403, "message": "No", "errors": [{"domain": "usageLimits", "reason": "` + reason + `"}]}}`
}

const secondaryLimit = `{"message": "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."}`

var vendorRefusals = map[string]struct {
	vendorAnswer
	wait time.Duration
}{
	"Google, for a user":    {vendorAnswer{403, "", googleError("userRateLimitExceeded")}, 0},
	"Google, for a project": {vendorAnswer{403, "", googleError("rateLimitExceeded")}, 0},
	"Google's details":      {vendorAnswer{403, "", `{"error": {"code": 403, "details": [{"reason": "RATE_LIMIT_EXCEEDED"}]}}`}, 0},
	"GitHub":                {vendorAnswer{403, "X-RateLimit-Remaining: 4000 | X-RateLimit-Reset: 900", secondaryLimit}, time.Minute},
	"GitHub's 429":          {vendorAnswer{429, "", secondaryLimit}, time.Minute},
	"GitHub, with a wait":   {vendorAnswer{403, "Retry-After: 7", secondaryLimit}, 7 * time.Second},
	"AWS, JSON":             {vendorAnswer{400, "", `{"__type": "ThrottlingException", "message": "Rate exceeded"}`}, 0},
	"AWS, DynamoDB":         {vendorAnswer{400, "", `{"__type": "com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException"}`}, 0},
	"AWS, a header":         {vendorAnswer{400, "X-Amzn-ErrorType: ThrottlingException:http://a.test/ | X-Amz-Retry-After: 1500", ""}, 1500 * time.Millisecond},
	"AWS, XML":              {vendorAnswer{400, "", "<ErrorResponse>\n<Error><Type>Sender</Type><Code>Throttling</Code></Error></ErrorResponse>"}, 0},
	"AWS, S3":               {vendorAnswer{503, "", `<?xml version="1.0"?><Error><Code>SlowDown</Code></Error>`}, 0},
}

func TestAVendorsRefusalIsOneToTheTransportAndToCheck(t *testing.T) {
	for name, tt := range vendorRefusals {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, httplimit.Config{Rate: perSecond(1000), Adaptive: true}, func(n int, _ *http.Request) *http.Response {
				if n == 1 {
					return tt.response()
				}
				return response(200, "")
			})
			require.NoError(t, check(r, request("POST")), name)
			assert.Less(t, r.Rate("a.test").PerSecond(), 1000.0, name)
			if tt.wait > 0 {
				assert.Equal(t, tt.wait, r.Now(), name)
			}
			_, err := httplimit.Check(tt.response(), nil)
			assert.Equal(t, "throttled "+tt.wait.String(), mark(err), name)
		})
	}
}

func TestAnOrdinaryErrorIsAnAnswerAndArrivesWhole(t *testing.T) {
	for name, answer := range map[string]vendorAnswer{
		"forbidden":             {403, "", googleError("insufficientPermissions")},
		"invalid":               {400, "X-Amzn-ErrorType: ValidationException", `{"__type": "ValidationException"}`},
		"a code in a message":   {400, "", `{"__type": "ValidationException", "message": "No table named ThrottlingException"}`},
		"a code in a page":      {403, "", "<html>See rateLimitExceeded, and the secondary rate limit</html>"},
		"a longer code":         {400, "", `{"code": "ThrottlingRuleNotFound"}`},
		"a code under a 404":    {404, "", `{"code": "Throttling"}`},
		"fields of other types": {400, "", `{"error": "invalid_grant", "code": 7, "message": ["a"]}`},
		"half of a document":    {400, "", `{"error": {"errors": [`},
		"long":                  {400, "", `{"message": "` + strings.Repeat("x", 100_000) + `"}`},
		"out of credit":         {429, "", `{"error": {"type": "insufficient_quota", "code": "insufficient_quota"}}`},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, httplimit.Config{Rate: perSecond(1000), Adaptive: true}, func(int, *http.Request) *http.Response { return answer.response() })
			resp := must(r.RoundTrip(request("GET")))
			assert.Equal(t, answer.body, string(must(io.ReadAll(resp.Body))), name)
			assert.Zero(t, r.Now(), name)
			assert.Equal(t, perSecond(1000), r.Rate("a.test"), name)
			_, err := httplimit.Check(answer.response(), nil)
			assert.Equal(t, "permanent", mark(err), name)
		})
	}
}

func TestASlowBodyDoesNotKeepItsResponseFromTheCaller(t *testing.T) {
	for _, tt := range []struct {
		status int
		kind   string
		length int64
		want   time.Duration
	}{
		{400, "text/plain", -1, 0},
		{403, "text/html", -1, 0},
		{403, "text/html", 10, 0},
		{403, "application/json", 1 << 20, 0},
		{400, "application/x-ndjson", -1, 0},
		{404, "application/json", -1, 0},
		{403, "application/json; charset=UTF-8", -1, 50 * time.Millisecond}, // only the body can tell this from Google's refusal
	} {
		synctest.Test(t, func(t *testing.T) {
			slow, server := io.Pipe()
			go func() {
				_, _ = io.WriteString(server, "early ")
				time.Sleep(time.Minute)
				_, _ = io.WriteString(server, "late")
				server.Close()
			}()
			r := newRig(t, httplimit.Config{Rate: perSecond(1)}, func(int, *http.Request) *http.Response {
				resp := response(tt.status, "Content-Type: "+tt.kind)
				resp.Body, resp.ContentLength = slow, tt.length
				return resp
			})
			resp := must(r.RoundTrip(request("GET")))
			assert.Equal(t, tt.want, r.Now(), "%+v", tt)
			assert.Equal(t, "early late", string(must(io.ReadAll(resp.Body))))
		})
	}
}

func TestAdaptiveFindsALimitThatShowsOnlyInBodies(t *testing.T) {
	for _, name := range []string{"Google, for a user", "GitHub", "AWS, JSON"} {
		synctest.Test(t, func(t *testing.T) {
			s := &server{limit: 10, latency: 20 * time.Millisecond}
			r := newRig(t, httplimit.Config{Rate: perSecond(100), Adaptive: true}, func(n int, req *http.Request) *http.Response {
				if resp := s.answer(n, req); resp.StatusCode == 200 {
					return resp
				}
				return vendorRefusals[name].response()
			})
			var (
				started atomic.Int64
				callers sync.WaitGroup
			)
			for range 8 {
				callers.Go(func() {
					for started.Add(1) <= 500 {
						assert.NoError(t, check(r, request("POST")), name)
					}
				})
			}
			callers.Wait()
			assert.Less(t, s.refused, 25.0, name)
		})
	}
}

func TestCheckReadsAChunkedRefusalFromARealServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusForbidden)
		_ = http.NewResponseController(w).Flush()
		_, _ = io.WriteString(w, googleError("userRateLimitExceeded"))
	}))
	defer server.Close()
	transport := must(httplimit.NewTransport(httplimit.Config{Base: server.Client().Transport, Rate: perSecond(100), MaxAttempts: 1}))
	assert.Equal(t, "throttled 0s", mark(check(transport, must(http.NewRequest(http.MethodGet, server.URL, nil)))))
}
