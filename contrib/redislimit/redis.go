package redislimit

import (
	"context"
	"crypto/rand"
	_ "embed" // for the scripts
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drip/drip/ticker"
)

const (
	callTimeout = time.Second
	maxBatch    = 128 // callers in one call, which bounds a script's work
)

// ErrUnavailable matches the error from a call that Redis failed, or did not
// answer within a second. It matches ticker.ErrUnavailable in turn.
var ErrUnavailable = error(unavailable{})

type unavailable struct{}

func (unavailable) Error() string { return "drip: Redis is unavailable" }
func (unavailable) Unwrap() error { return ticker.ErrUnavailable }

// A keyRefused is an ErrUnavailable that says nothing about the server's other keys.
type keyRefused struct{ error }

func (e keyRefused) Unwrap() error { return e.error }

//go:embed prelude.lua
var preludeSource string

// A script works on one key, and returns whole numbers.
type script struct {
	*redis.Script
	keeps string // what its key holds, for an error
}

func newScript(keeps, source string) script {
	return script{redis.NewScript(preludeSource + "return run(function()\n" + source + "end)\n"), keeps}
}

// A command is one run of a script.
type command struct {
	script  script
	key     string
	args    []any
	numbers int // in its reply
}

// A result is a script's reply, and when it was asked for and came.
type result struct {
	numbers        []int64
	sent, received time.Time
}

// run takes only values from ctx, since a caller's short deadline must neither
// count as an outage nor hide one.
func (c command) run(ctx context.Context, client redis.Scripter) (result, error) {
	sent := time.Now()
	numbers, err := inTime(ctx, func(ctx context.Context) ([]int64, error) {
		return c.script.Run(ctx, client, []string{c.key}, c.args...).Int64Slice()
	})
	switch {
	case redis.HasErrorPrefix(err, "NOTDRIP"):
		_, why, _ := strings.Cut(err.Error(), "NOTDRIP ")
		return result{}, invalid("key", fmt.Sprintf("%q, which holds something else or a later format (%s)", c.key, why), "an unused key, or "+c.script.keeps)
	case redis.HasErrorPrefix(err, "NOPERM") && strings.Contains(err.Error(), "key"), redis.HasErrorPrefix(err, "CLUSTERDOWN Hash slot"):
		return result{}, keyRefused{asUnavailable(err)}
	case err != nil:
		return result{}, asUnavailable(err)
	case len(numbers) != c.numbers:
		return result{}, asUnavailable(fmt.Errorf("the script's reply has %d numbers, not %d", len(numbers), c.numbers))
	}
	return result{numbers, sent, time.Now()}, nil
}

func asUnavailable(err error) error {
	if errors.Is(err, redis.ErrClosed) {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	// The cause is text only, or a timeout here would match the caller's own deadline.
	return fmt.Errorf("%w: %s", ErrUnavailable, err.Error())
}

// passing reports whether a call that failed with err may succeed later.
func passing(err error) bool {
	return errors.Is(err, ErrUnavailable) && !errors.Is(err, redis.ErrClosed)
}

// inTime returns after callTimeout at most. By default go-redis heeds no deadline,
// so ask runs in a goroutine, which the client's own timeouts end.
func inTime[T any](ctx context.Context, ask func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	var (
		answer, none T
		done         = make(chan error, 1)
	)
	go func() {
		var err error
		answer, err = ask(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
		return none, fmt.Errorf("no answer in %v", callTimeout)
	}
}

// An instant is a reading of Redis's clock, or of a key's own, in Unix microseconds.
type instant int64

func (t instant) add(d time.Duration) instant { return t + instant(d.Microseconds()) }
func (t instant) sub(u instant) time.Duration { return time.Duration(t-u) * time.Microsecond }

// newName returns a random name that Lua cannot take for a number or a pattern.
func newName() string { return "p" + rand.Text()[:13] }

// A receipt tells those who wait for a call how it ended. It is nil while there are none.
type receipt struct {
	done chan struct{}
	err  error
}

func (r *receipt) orNew() *receipt {
	if r == nil {
		return &receipt{done: make(chan struct{})}
	}
	return r
}

func (r *receipt) end(err error) {
	if r != nil {
		r.err = err
		close(r.done)
	}
}

func (r *receipt) wait(ctx context.Context) error {
	if r == nil {
		return nil
	}
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}
