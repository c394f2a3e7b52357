package redislimit

import (
	"context"
	_ "embed" // for the script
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
)

var (
	//go:embed limit.lua
	source string
	script = redis.NewScript(source)
)

type op string

const (
	opTake   op = "take"
	opCancel op = "cancel"
	opHold   op = "hold"
	opLook   op = "look"
)

// A request is the script's arguments, which it describes.
type request struct {
	op                op
	caller            string
	cost, slack, span time.Duration
}

// A reply is the script's answer, in microseconds on Redis's clock.
type reply struct{ now, due, hold, since int64 }

func (r reply) wait() time.Duration { return time.Duration(r.due-r.now) * time.Microsecond }

// A link runs the script. During an outage it fails calls at once, so that they do
// not each wait for a timeout, and sends a probe in their place.
type link struct {
	client redis.UniversalClient
	key    string
	news   news

	mu       sync.Mutex
	failure  error // of the last call to end
	failedAt time.Time
	probing  bool
}

// call returns when ctx ends or after callTimeout. By default go-redis heeds
// neither, so the script runs in a goroutine, which the client's own timeouts end.
func (k *link) call(ctx context.Context, req request) (reply, error) {
	if err := k.outage(); err != nil {
		return reply{}, err
	}
	return k.send(ctx, req)
}

func (k *link) send(ctx context.Context, req request) (reply, error) {
	type result struct {
		reply reply
		err   error
	}
	done := make(chan result, 1)
	// A caller's short deadline must neither count as an outage nor hide one.
	bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	inTime := context.AfterFunc(bounded, func() {
		done <- result{err: k.record(fmt.Errorf("%w: no answer in %v", ErrUnavailable, callTimeout))}
	})
	go func() {
		defer cancel()
		if r, err := k.run(bounded, req); inTime() {
			done <- result{r, k.record(err)}
		}
	}()
	select {
	case r := <-done:
		return r.reply, r.err
	case <-ctx.Done():
		return reply{}, ctx.Err()
	}
}

func (k *link) run(ctx context.Context, req request) (reply, error) {
	sent := time.Now()
	n, err := script.Run(ctx, k.client, []string{k.key},
		string(req.op), req.caller, req.cost.Microseconds(), req.slack.Microseconds(), req.span.Microseconds()).Int64Slice()
	switch {
	case redis.HasErrorPrefix(err, "NOTDRIP"):
		return reply{}, invalid("key", strconv.Quote(k.key)+", which holds something else or a later format", "an unused key, or a limit in format 1")
	case err != nil:
		// The cause is text only, or a timeout here would match the caller's own deadline.
		return reply{}, fmt.Errorf("%w: %s", ErrUnavailable, err.Error())
	}
	r := reply{now: n[0], due: n[1], hold: n[2], since: n[3]}
	k.news.hear(r, sent, time.Now())
	return r, nil
}

// outage returns the error for a call that is not worth sending now, or nil.
func (k *link) outage() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.failure == nil || k.probing {
		return k.failure
	}
	switch age := time.Since(k.failedAt); {
	case age > outageLasts:
		return nil
	case age > probeEvery:
		k.probing = true
		go func() { _, _ = k.send(context.Background(), request{op: opLook}) }() // record gets the result
	}
	return k.failure
}

// record notes how a call ended, and returns its error.
func (k *link) record(err error) error {
	var failure error
	if errors.Is(err, ErrUnavailable) {
		failure = err
	}
	k.mu.Lock()
	began := failure != nil && k.failure == nil
	k.failure, k.failedAt, k.probing = failure, time.Now(), false
	k.mu.Unlock()
	if began { // with a fallback, no caller would hear of it
		slog.Warn("drip: shared limit is unavailable", "key", k.key, "err", err)
	}
	return err
}
