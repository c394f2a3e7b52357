package httplimit

import (
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/drip/drip/internal/pace"
)

// A call is one RoundTrip: a request, and its attempts.
type call struct {
	cfg    *Config
	limit  *limit
	req    *http.Request
	upload upload
	resp   *http.Response // the last answer, until the next attempt is sent
}

// do returns the last answer. Whatever else it opens it closes, even in a panic.
func (c *call) do() (*http.Response, error) {
	defer c.discard()
	err := c.attempts()
	if unable := os.IsTimeout(err) || errors.Is(err, errNoBody); err != nil && (c.resp == nil || !unable) {
		return nil, err
	}
	resp := c.resp // if a retry could not be sent, the refusal says more than the reason does
	c.resp = nil
	return resp, nil
}

func (c *call) attempts() error {
	ctx := c.req.Context()
	for n := 1; ; n++ {
		v, err := c.attempt()
		if err != nil {
			return err
		}
		if v.Wait > 0 && c.cfg.OnHold != nil {
			c.cfg.OnHold(c.req, min(v.Wait, c.cfg.MaxWait))
		}
		if !v.Retry || n == c.cfg.MaxAttempts || v.Wait > c.cfg.MaxWait || !c.upload.repeatable() {
			return nil
		}
		var backoff time.Duration
		if v.Wait <= 0 { // a hold is served at the key, with all its other callers
			backoff = min(pace.Backoff(n), c.cfg.MaxWait)
		}
		if deadline, ok := ctx.Deadline(); ok && max(backoff, c.limit.soonest()) > time.Until(deadline) {
			return nil
		}
		peek(ctx, c.resp).freeConnection()
		if err := pace.Sleep(ctx, backoff); err != nil {
			return err
		}
	}
}

// attempt waits for a permit, sends the request, and applies the answer to the limit.
func (c *call) attempt() (Verdict, error) {
	ctx := c.req.Context()
	a := attempt{limit: c.limit}
	defer a.end()
	if err := a.wait(ctx, c.cfg.Quota); err != nil {
		return Verdict{}, err
	}
	req, err := c.upload.next()
	if err != nil {
		return Verdict{}, err
	}
	c.discard()
	resp, err := c.cfg.Base.RoundTrip(req)
	if err != nil {
		return Verdict{}, err
	}
	c.resp = resp

	reported := allowances(resp.Header)
	v := judge(req, resp, reported, a.hear(resp, reported))
	if c.cfg.Classify != nil {
		var body []byte
		if resp.StatusCode >= http.StatusBadRequest {
			body = peek(ctx, resp).bytes()
		}
		v = c.cfg.Classify(resp, body, v)
	}
	a.obey(v.Refused, min(v.Wait, c.cfg.MaxWait))
	return v, nil
}

func (c *call) discard() {
	if c.resp != nil && c.resp.Body != nil {
		_ = c.resp.Body.Close() // a failure costs only the connection
	}
	c.resp = nil
}
