package httplimit

import (
	"net/http"
	"time"

	"github.com/drip/drip/internal/pace"
)

// awaitRedirect serves the wait that a redirect named, before the request that follows
// it. That wait is for this request alone (RFC 9110, section 10.2.3), and holds no key.
func (c *call) awaitRedirect() error {
	if c.req.Response == nil {
		return nil
	}
	wait, _ := namedWait(c.req.Response.Header)
	held := &HeldError{Key: c.key, Until: time.Now().Add(c.cfg.bounded(wait))}
	if wait > c.cfg.MaxWait {
		return held
	}
	return held.explain(pace.Sleep(c.req.Context(), wait))
}

// actedOn reports whether req follows a redirect, such as the 303 after a POST, by which
// the server showed that it had acted on a request that is not safe to repeat.
func actedOn(req *http.Request) bool {
	for ; req != nil && req.Response != nil; req = req.Response.Request {
		if before := req.Response.Request; before != nil && before.Method != req.Method && !safeToRepeat(before) {
			return true
		}
	}
	return false
}
