package httplimit

import (
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/drip/drip/internal/adapt"
	"github.com/drip/drip/internal/keyed"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/ticker"
)

// A Transport is an http.RoundTripper that keeps to a rate for each key, obeys
// the waits that servers name, and retries refusals. It is safe for concurrent
// use. A key is forgotten once it has no requests and its bucket has refilled.
type Transport struct {
	cfg   Config
	clock pace.Clock

	mu   sync.Mutex
	rate pace.Rate // cfg.Rate, until SetRate
	keys keyed.Table[limit]
}

// NewTransport returns a transport for an http.Client. An error matches
// ticker.ErrInvalid and names the field at fault.
func NewTransport(cfg Config) (*Transport, error) {
	cfg, err := cfg.checked()
	if err != nil {
		return nil, err
	}
	return &Transport{cfg: cfg, clock: pace.NewClock(), rate: pace.Rate(cfg.Rate)}, nil
}

// RoundTrip waits for a permit and sends req, again if it is refused.
//
// A refusal is a 429, a 503, a 529, or a 403 that names a wait. After a 429 or
// 403 any request is retried; after the others, only one that net/http deems safe
// to repeat: GET, HEAD, OPTIONS, TRACE, or one with an Idempotency-Key. A body is
// sent again only through GetBody. The last refusal is returned as a response.
// Errors from Base are not retried.
//
// A wait that cannot end by the request's deadline, or by its client's Timeout,
// fails at once with an error that matches context.DeadlineExceeded.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL == nil {
		closeBody(req)
		return nil, errors.New("drip: request has no URL")
	}
	key := t.acquire(t.cfg.Key(req))
	defer t.release(key)

	var backoff time.Duration
	for attempt, next := 1, req; ; attempt++ {
		resp, said, err := t.send(next, &key.Value, backoff)
		if err != nil {
			return nil, err
		}
		if attempt == t.cfg.MaxAttempts || !said.allowsRetry(req) || said.wait > t.cfg.MaxWait {
			return resp, nil
		}
		if next = replay(req); next == nil {
			return resp, nil
		}
		discard(resp)
		if backoff = 0; !said.named { // a named wait is served at the key, with all its other callers
			backoff = min(pace.Backoff(attempt), t.cfg.MaxWait)
		}
	}
}

// send makes one attempt after the backoff, and applies the answer to l.
func (t *Transport) send(req *http.Request, l *limit, backoff time.Duration) (*http.Response, answer, error) {
	var sent adapt.Departure
	err := pace.Sleep(req.Context(), backoff)
	if err == nil {
		sent, err = l.wait(req.Context(), t.cfg.Quota)
	}
	if err != nil {
		closeBody(req)
		return nil, answer{}, err
	}
	resp, err := t.cfg.Base.RoundTrip(req)
	if err != nil {
		return nil, answer{}, err
	}
	said := read(resp)
	hold := min(said.wait, t.cfg.MaxWait)
	l.learn(sent, said.refused, hold)
	if hold > 0 && t.cfg.OnHold != nil {
		t.cfg.OnHold(req, hold)
	}
	return resp, said, nil
}

// acquire returns a key's entry, which is kept until the matching release.
func (t *Transport) acquire(key string) *keyed.Entry[limit] {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.keys.Sweep(t.clock.Now())
	e := t.keys.Get(key)
	if e == nil {
		e = t.keys.Add(key)
		e.Value.init(t.clock, t.rate, &t.cfg)
	}
	e.Value.requests++
	t.keys.Keep(e)
	return e
}

func (t *Transport) release(e *keyed.Entry[limit]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.Value.requests--; e.Value.requests == 0 {
		t.keys.ForgetAt(e, e.Value.worthKeepingUntil())
	}
}

// Rate returns the rate at which key is paced now. That is the transport's own,
// or with Adaptive what it has settled on, to about three digits.
func (t *Transport) Rate(key string) ticker.Rate {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.keys.Sweep(t.clock.Now())
	if e := t.keys.Get(key); e != nil && t.cfg.Adaptive {
		return ticker.Rate(e.Value.settled())
	}
	return ticker.Rate(t.rate)
}

// SetRate changes the rate for every key, and for requests already waiting. With
// Adaptive it changes the ceiling: a key that has found a lower limit stays there.
func (t *Transport) SetRate(r ticker.Rate) error {
	if err := t.cfg.checkRate(r); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rate == pace.Rate(r) {
		return nil
	}
	t.rate = pace.Rate(r)
	for e := range t.keys.All() {
		if e.Value.setRate(t.rate); e.Value.requests == 0 {
			t.keys.ForgetAt(e, e.Value.worthKeepingUntil())
		}
	}
	return nil
}

// CloseIdleConnections passes http.Client's method of that name on to Base.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.cfg.Base}).CloseIdleConnections()
}
