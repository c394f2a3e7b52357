package redislimit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	callTimeout = time.Second
	probeEvery  = 100 * time.Millisecond
	outageLasts = time.Second // after the last failure, unless a probe ends it sooner

	// maxCalls bounds the calls that a Keyed has under way. More would queue in the
	// client for a connection, and that time would be mistaken for a slow Redis.
	maxCalls = 32
)

// A link runs the script. During an outage it fails calls at once, so that they do
// not each wait for a timeout, and sends a probe in their place.
type link struct {
	client redis.UniversalClient
	slots  chan struct{} // one for each call under way

	mu     sync.Mutex
	outage *outage // nil while Redis answers
}

// An outage lasts from a call that fails until one that does not.
type outage struct {
	over context.Context // ends with it
	end  context.CancelFunc

	failure  error // the latest
	failedAt time.Time
	probing  bool
}

func newLink(client redis.UniversalClient) *link {
	return &link{client: client, slots: make(chan struct{}, maxCalls)}
}

// call sends req once it has a slot. It takes only values from ctx, since a
// caller's short deadline must neither count as an outage nor hide one.
func (k *link) call(ctx context.Context, req request) (reply, error) {
	k.slots <- struct{}{}
	defer func() { <-k.slots }()
	if err := k.knownFailure(); err != nil {
		k.probe(req.key, req.plan)
		return reply{}, err
	}
	return k.send(ctx, req)
}

// send returns after callTimeout at most. By default go-redis heeds no deadline,
// so the script runs in a goroutine, which the client's own timeouts end.
func (k *link) send(ctx context.Context, req request) (reply, error) {
	type result struct {
		reply reply
		err   error
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	done := make(chan result, 1)
	go func() {
		r, err := k.run(ctx, req)
		done <- result{r, err}
	}()
	var r result
	select {
	case r = <-done:
	case <-ctx.Done():
		r.err = fmt.Errorf("%w: no answer in %v", ErrUnavailable, callTimeout)
	}
	if k.record(r.err) { // with a fallback, no caller would hear of it
		slog.Warn("drip: shared limit is unavailable", "key", req.key, "err", r.err)
	}
	return r.reply, r.err
}

func (k *link) run(ctx context.Context, req request) (r reply, err error) {
	sent := time.Now()
	numbers, err := script.Run(ctx, k.client, []string{req.key}, req.args()...).Int64Slice()
	if err == nil {
		r, err = req.parse(numbers)
	}
	switch {
	case redis.HasErrorPrefix(err, "NOTDRIP"):
		return r, invalid("key", strconv.Quote(req.key)+", which holds something else or a later format", "an unused key, or a limit in format 1")
	case errors.Is(err, redis.ErrClosed):
		return r, fmt.Errorf("%w: %w", ErrUnavailable, err)
	case err != nil:
		// The cause is text only, or a timeout here would match the caller's own deadline.
		return r, fmt.Errorf("%w: %s", ErrUnavailable, err.Error())
	}
	r.sent, r.received = sent, time.Now()
	return r, nil
}

// knownFailure returns the error for a call that is not worth sending now, or nil.
func (k *link) knownFailure() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if o := k.outage; o != nil && (o.probing || time.Since(o.failedAt) <= outageLasts) {
		return o.failure
	}
	return nil
}

// probe finds out in the background whether an outage is over, if it is time to.
func (k *link) probe(key string, p plan) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if o := k.outage; o != nil && !o.probing && time.Since(o.failedAt) > probeEvery {
		o.probing = true
		go func() { _, _ = k.send(context.Background(), request{key: key, caller: newCaller(), plan: p}) }() // record gets the result
	}
}

// record notes how a call ended, and reports whether that is news worth logging.
func (k *link) record(err error) (began bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !errors.Is(err, ErrUnavailable) {
		if k.outage != nil {
			k.outage.end()
			k.outage = nil
		}
		return false
	}
	if k.outage == nil {
		k.outage = new(outage)
		k.outage.over, k.outage.end = context.WithCancel(context.Background())
		began = !errors.Is(err, redis.ErrClosed) // a program that is ending may have permits to give back
	}
	k.outage.failure, k.outage.failedAt, k.outage.probing = err, time.Now(), false
	return began
}

// untilBack returns a context that ends with ctx, or as soon as Redis answers again.
func (k *link) untilBack(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.outage == nil {
		cancel()
		return ctx, cancel
	}
	stop := context.AfterFunc(k.outage.over, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
