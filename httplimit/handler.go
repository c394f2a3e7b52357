package httplimit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/keyed"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/ticker"
)

const (
	maxClients = 100_000
	maxKeySize = 64 // a longer key is stored as its hash, so that the table is bounded in bytes too
)

// NewHandler returns a handler that passes each client's requests to next at the
// rate r, with the given burst. The rest get a 429 at once, and cost the client
// nothing. Its Retry-After is the wait for the next permit, rounded up to a
// second, and its Retry-After-Ms is the same rounded up to a millisecond.
//
// key names a request's client. If it is nil, that is the [ClientKey] of the
// peer's address. Forwarded headers are not read, since anyone can send them:
// behind a proxy, give a key that reads the one your proxy sets.
//
// A client is remembered until its bucket has refilled, and at most 100,000 are.
// While that many are, they keep their own limits and all newcomers share one
// more. So a flood of new addresses is throttled, and resets nobody's limit.
func NewHandler(next http.Handler, r ticker.Rate, burst int, key func(*http.Request) string) (http.Handler, error) {
	h := newHandler(next, func(string) (ticker.Rate, int) { return r, burst }, key)
	if err := cmp.Or(h.check(), pace.Plan{Rate: pace.Rate(r), Burst: burst}.Check("")); err != nil {
		return nil, err
	}
	return h, nil
}

// NewPlanHandler is [NewHandler] with a rate and burst for each client. It asks
// limit on every request, from any goroutine, so a change of plan applies at once.
// A larger burst has to be earned. An unlimited rate needs no burst, and any other
// plan that NewHandler would refuse gets its client a 500 that says what is wrong.
// While 100,000 clients are remembered, newcomers share one limit for each plan.
//
// Each response to a limited client tells it where it stands:
//
//	RateLimit-Policy: "token-bucket";q=100;w=60
//	RateLimit: "token-bucket";r=19;t=0
//
// The client earns q requests in w seconds, may send r now, and earns another in
// t seconds. t is rounded down wherever rounding up would slow the client, so on a
// fast plan it is 0. A [Transport] with Spread follows these headers. One such
// handler inside another adds its own items to them, named "token-bucket-2" and so on.
func NewPlanHandler(next http.Handler, limit func(key string) (ticker.Rate, int), key func(*http.Request) string) (http.Handler, error) {
	h := newHandler(next, limit, key)
	if err := h.check(); err != nil {
		return nil, err
	}
	h.tells = true
	return h, nil
}

type handler struct {
	next  http.Handler
	limit func(key string) (ticker.Rate, int)
	key   func(*http.Request) string
	tells bool // whether it sends the RateLimit headers

	clients  table[client]
	overflow keyed.Table[client] // by plan; guarded by clients
}

type client struct {
	bucket pace.Bucket
	linger time.Duration // how long it is remembered once the bucket is full
}

func newHandler(next http.Handler, limit func(string) (ticker.Rate, int), key func(*http.Request) string) *handler {
	if key == nil {
		key = func(req *http.Request) string { return ClientKey(req.RemoteAddr) }
	}
	return &handler{next: next, limit: limit, key: key, clients: table[client]{clock: pace.NewClock()}}
}

func (h *handler) check() error {
	switch {
	case h.next == nil:
		return invalid.Value("next", "nil", "a handler")
	case h.limit == nil:
		return invalid.Value("limit", "nil", "a function that gives each client's rate and burst")
	}
	return nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	key := h.key(req)
	r, burst := h.limit(key)
	if r == ticker.Unlimited() {
		h.next.ServeHTTP(w, req)
		return
	}
	p := pace.Plan{Rate: pace.Rate(r), Burst: burst}
	if err := p.Check(""); err != nil {
		http.Error(w, "this client's plan is invalid: "+err.Error(), http.StatusInternalServerError)
		return
	}
	bucket, now, ok := h.take(key, p)
	if h.tells {
		tell(w.Header(), p.Rate, bucket, now)
	}
	if ok {
		h.next.ServeHTTP(w, req)
		return
	}
	wait := bucket.Due(1) - now
	w.Header().Set("Retry-After", strconv.FormatInt(roundUp(wait, time.Second), 10))
	w.Header().Set("Retry-After-Ms", strconv.FormatInt(roundUp(wait, time.Millisecond), 10))
	http.Error(w, http.StatusText(http.StatusTooManyRequests), http.StatusTooManyRequests)
}

// take charges the client a permit if one is due, and returns its bucket as that leaves it.
func (h *handler) take(key string, p pace.Plan) (after pace.Bucket, at time.Duration, ok bool) {
	if len(key) > maxKeySize {
		sum := sha256.Sum256([]byte(key))
		key = string(sum[:])
	}
	h.clients.with(func(now time.Duration) {
		h.overflow.Sweep(now)
		keys := &h.clients.keys
		e := keys.Get(key)
		if e == nil && keys.Len() >= maxClients {
			keys, key = &h.overflow, fmt.Sprint(p)
			e = keys.Get(key)
		}
		if e == nil {
			e = keys.Add(key)
			e.Value.bucket = pace.NewBucket(p.Rate, int64(p.Burst))
		}
		c, b := &e.Value, &e.Value.bucket
		c.linger = max(c.linger, b.Plan().Linger(p))
		b.SetRate(now, p.Rate)
		b.SetBurst(now, int64(p.Burst))
		if ok = b.Due(1) <= now; ok {
			b.Take(now, 1)
		}
		keys.ForgetAt(e, pace.Add(b.Full(), c.linger))
		after, at = *b, now
	})
	return after, at, ok
}

// roundUp returns a positive d in whole units.
func roundUp(d, unit time.Duration) int64 { return int64((d-1)/unit + 1) }
