package httplimit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/drip/drip/pool"
)

// Check turns the result of a call into what a pool's handler should return. It
// works with any client, whether or not that has a [Transport]:
//
//	resp, err := httplimit.Check(client.Do(req))
//
// A status under 400 passes through, and the caller closes the body. For any other,
// Check closes the body, and returns no response and a [*StatusError]. That is:
//
//   - [pool.Throttled] for a rate limit, with the server's wait, up to a day. A 503
//     or 529 counts as one if it names a wait and the request is safe to repeat.
//   - unmarked for a 408 or a 5xx, so that the pool's MaxAttempts decides.
//   - [pool.Permanent] for any other 4xx.
//
// A rate limit is what [Transport.RoundTrip] or its Classify takes for a refusal, unless
// the server says not to retry it. A request that a transport did not send, because of a
// hold, a wait past its deadline or a limiter that is unavailable, is Throttled too. Other
// errors pass through. Nothing is Throttled once a POST has been redirected to a GET,
// since the server has then acted on the POST.
func Check(resp *http.Response, err error) (*http.Response, error) {
	if err != nil {
		return nil, markUnsent(err)
	}
	if resp.StatusCode < http.StatusBadRequest {
		return resp, nil
	}
	body := peek(context.Background(), resp, peekTime).bytes() // a read ends with the request's own context
	closeBody(resp)
	return nil, markStatus(resp, &StatusError{StatusCode: resp.StatusCode, Body: body})
}

func markUnsent(err error) error {
	var (
		wait waitError
		held *HeldError
	)
	switch waited := errors.As(err, &wait); {
	case wait.actedOn:
		return err
	case errors.As(err, &held):
		return pool.Throttled(err, time.Until(held.Until))
	case waited && wait.passing():
		return pool.Throttled(err, 0)
	}
	return err
}

func markStatus(resp *http.Response, err *StatusError) error {
	vendor := readVendorError(resp, err.Body)
	v, classified := recordedVerdict(resp)
	if !classified {
		v = judge(resp.Request, resp, vendor, allowances(resp.Header), false)
	}
	retry, advised := advice(resp.Header)
	clears := v.Retry || retry || !advised
	clientError := resp.StatusCode < http.StatusInternalServerError
	limited := v.Refused && clears && (clientError || vendor.throttled() || v.Retry && v.Wait > 0)
	switch {
	case limited && !actedOn(resp.Request):
		return pool.Throttled(err, min(v.Wait, longestHold))
	case limited, v.Retry, !clientError, resp.StatusCode == http.StatusRequestTimeout:
		return err
	}
	return pool.Permanent(err)
}

// A StatusError is a response with a status of 400 or more, as [Check] reports it.
// Match it as a *StatusError.
type StatusError struct {
	StatusCode int
	Body       []byte // the first 16 KiB, or as much as came in half a second
}

// Error gives the status, and quotes the start of the body unless that is markup.
func (e *StatusError) Error() string {
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.StatusCode, http.StatusText(e.StatusCode)))
	if body := bytes.TrimSpace(e.Body); len(body) > 0 && body[0] != '<' {
		return fmt.Sprintf("%s: %.200q", status, body)
	}
	return status
}
