package httplimit

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
)

var (
	errNoBody     = errors.New("drip: the request's body cannot be sent again")
	errSuperseded = errors.New("drip: the request's body was taken over by a later attempt")
)

// An upload gives each attempt of a request its body.
//
// GetBody may rewind the one reader that all attempts share, as Azure's SDK does.
// And a server can refuse before it has read a body, so that Base is still sending
// it. So an attempt's body is cut off before the next is asked for.
type upload struct {
	req  *http.Request
	sent bool
	last atomic.Pointer[loan] // Base may call GetBody too, from any goroutine
}

func (u *upload) empty() bool { return u.req.Body == nil || u.req.Body == http.NoBody }

func (u *upload) repeatable() bool { return u.empty() || u.req.GetBody != nil }

// next returns the request for an attempt that is about to be sent.
func (u *upload) next() (*http.Request, error) {
	first := !u.sent
	u.sent = true
	if u.empty() || u.req.GetBody == nil {
		return u.req, nil
	}
	req := *u.req
	req.GetBody = u.again
	if first {
		req.Body = u.lend(u.req.Body)
		return &req, nil
	}
	var err error
	if req.Body, err = u.again(); err != nil && !errors.Is(err, context.Canceled) {
		err = errNoBody
	}
	return &req, err
}

func (u *upload) again() (io.ReadCloser, error) {
	if err := u.last.Load().recall(u.req.Context()); err != nil {
		return nil, err
	}
	body, err := u.req.GetBody()
	if err != nil {
		return nil, err
	}
	return u.lend(body), nil
}

func (u *upload) lend(body io.ReadCloser) io.ReadCloser {
	if body == nil || body == http.NoBody {
		return body
	}
	l := &loan{ReadCloser: body, turn: make(chan struct{}, 1)}
	u.last.Store(l)
	return l
}

// closeIfUnsent does what a RoundTripper owes a request that never reached Base.
func (u *upload) closeIfUnsent() {
	if !u.sent && u.req.Body != nil {
		_ = u.req.Body.Close()
	}
}

// A loan is a body that one attempt may read until it is recalled.
type loan struct {
	io.ReadCloser
	turn     chan struct{} // full during a Read
	recalled atomic.Bool
}

func (l *loan) Read(b []byte) (int, error) {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	if l.recalled.Load() {
		return 0, errSuperseded
	}
	return l.ReadCloser.Read(b)
}

// recall fails every later Read, and waits for one that is under way.
func (l *loan) recall(ctx context.Context) error {
	l.recalled.Store(true)
	select {
	case l.turn <- struct{}{}:
		<-l.turn
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
