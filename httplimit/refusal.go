package httplimit

import (
	"io"
	"net/http"
	"time"
)

const (
	statusOverloaded = 529      // not standard; some APIs send it for a 503
	maxDiscard       = 16 << 10 // past this, a new connection is cheaper than reading on
)

// An answer is what a response says about the limit.
type answer struct {
	refused   bool
	untouched bool // the server did not act on the request
	named     bool // it named a wait
	wait      time.Duration
}

func read(resp *http.Response) (a answer) {
	switch resp.StatusCode {
	case http.StatusTooManyRequests, http.StatusForbidden:
		a.wait, a.named = RetryAfter(resp)
		a.refused = a.named || resp.StatusCode == http.StatusTooManyRequests
		a.untouched = a.refused
	case http.StatusServiceUnavailable, statusOverloaded:
		a.wait, a.named = RetryAfter(resp)
		a.refused = true
	default: // here a Retry-After is about one resource, as on a 202, and not about the limit
		a.wait, a.named = quotaReset(resp.Header)
	}
	return a
}

func (a answer) allowsRetry(req *http.Request) bool {
	return a.untouched || a.refused && safeToRepeat(req)
}

// safeToRepeat is the rule by which net/http repeats a request on a broken connection.
func safeToRepeat(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	_, key := req.Header["Idempotency-Key"]
	_, xKey := req.Header["X-Idempotency-Key"]
	return key || xKey
}

// replay returns req with a fresh body, or nil if it cannot have one.
func replay(req *http.Request) *http.Request {
	if req.Body == nil || req.Body == http.NoBody {
		return req
	}
	if req.GetBody == nil {
		return nil
	}
	body, err := req.GetBody()
	if err != nil {
		return nil
	}
	again := *req
	again.Body = body
	return &again
}

// discard frees a refusal's connection for another request. A failure costs only the connection.
func discard(resp *http.Response) {
	if resp.Body != nil {
		_, _ = io.CopyN(io.Discard, resp.Body, maxDiscard)
		_ = resp.Body.Close()
	}
}

// closeBody does what a RoundTripper owes a request that it will not send.
func closeBody(req *http.Request) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
}
