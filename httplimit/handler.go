package httplimit

import (
	"cmp"
	"crypto/sha256"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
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
// key names a request's client. If it is nil, that is the peer's IP address, or
// for IPv6 its /64. Forwarded headers are not read, since anyone can send them:
// behind a proxy, give a key that reads the one your proxy sets.
//
// A client is remembered until its bucket has refilled, and at most 100,000 are.
// While that many are, they keep their own limits and all newcomers share one
// more. So a flood of new addresses is throttled, and resets nobody's limit.
func NewHandler(next http.Handler, r ticker.Rate, burst int, key func(*http.Request) string) (http.Handler, error) {
	if next == nil {
		return nil, invalid.Value("next", "nil", "a handler")
	}
	if err := cmp.Or(pace.Rate(r).Check("rate"), invalid.Range("burst", burst, 1, pace.MaxBurst)); err != nil {
		return nil, err
	}
	if key == nil {
		key = peer
	}
	full := pace.NewBucket(pace.Rate(r), int64(burst))
	return &handler{next: next, key: key, clock: pace.NewClock(), full: full, overflow: full}, nil
}

type handler struct {
	next  http.Handler
	key   func(*http.Request) string
	clock pace.Clock
	full  pace.Bucket // what a new client gets

	mu       sync.Mutex
	clients  keyed.Table[pace.Bucket]
	overflow pace.Bucket
}

func (h *handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	key := h.key(req)
	if len(key) > maxKeySize {
		sum := sha256.Sum256([]byte(key))
		key = string(sum[:])
	}
	wait := h.take(key)
	if wait == 0 {
		h.next.ServeHTTP(w, req)
		return
	}
	w.Header().Set("Retry-After", roundedUp(wait, time.Second))
	w.Header().Set("Retry-After-Ms", roundedUp(wait, time.Millisecond))
	http.Error(w, http.StatusText(http.StatusTooManyRequests), http.StatusTooManyRequests)
}

// take charges the client a permit and returns zero, or says how long until it could.
func (h *handler) take(key string) (wait time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := h.clock.Now()
	h.clients.Sweep(now)
	client := h.clients.Get(key)
	if client == nil && h.clients.Len() < maxClients {
		client = h.clients.Add(key)
		client.Value = h.full
	}
	bucket := &h.overflow
	if client != nil {
		bucket = &client.Value
	}
	if due := bucket.Due(1); due > now {
		return due - now
	}
	bucket.Take(now, 1)
	if client != nil {
		h.clients.ForgetAt(client, bucket.Full())
	}
	return 0
}

func roundedUp(d, unit time.Duration) string { return strconv.FormatInt(int64((d-1)/unit+1), 10) }

// peer returns who sent req. One IPv6 customer has a whole /64 to choose from.
func peer(req *http.Request) string {
	addrPort, err := netip.ParseAddrPort(req.RemoteAddr)
	addr := addrPort.Addr()
	if err != nil { // middleware that trusts a proxy often leaves the port out
		if addr, err = netip.ParseAddr(req.RemoteAddr); err != nil {
			return req.RemoteAddr
		}
	}
	if addr = addr.Unmap(); addr.Is4() {
		return addr.String()
	}
	return netip.PrefixFrom(addr, 64).Masked().String()
}
