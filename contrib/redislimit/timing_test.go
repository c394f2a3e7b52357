package redislimit_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/ticker"
)

// A scripted client gives set answers, so that the caller's side can be timed
// exactly, slow replies included. Its clock is a day ahead of the caller's.
type scripted struct {
	redis.UniversalClient
	calls  atomic.Int64
	answer func(call int) answer
}

type answer struct {
	wait, hold time.Duration // from the time of the call
	delay      time.Duration // of the reply
	since      int64
	err        error
}

func (c *scripted) EvalSha(_ context.Context, _ string, _ []string, args ...any) *redis.Cmd {
	now, a := time.Now().Add(24*time.Hour), c.answer(int(c.calls.Add(1)))
	time.Sleep(a.delay)
	reply := []any{now.UnixMicro(), int64(0), a.since}
	if a.hold > 0 {
		reply[1] = now.Add(a.hold).UnixMicro()
	}
	if last, _ := args[len(args)-1].(string); strings.HasPrefix(last, "take") {
		due := now.Add(a.wait).UnixMicro()
		reply = append(reply, due, due, int64(1), int64(0))
	}
	return redis.NewCmdResult(reply, a.err)
}

// newScripted returns a limiter of 1,000/s. The last answer repeats.
func newScripted(t *testing.T, answers ...answer) (*redislimit.Limiter, *scripted) {
	client := &scripted{answer: func(call int) answer { return answers[min(call, len(answers))-1] }}
	l, err := redislimit.New(client, key, ticker.Per(1000, time.Second), 1)
	require.NoError(t, err)
	return l, client
}

const ms = time.Millisecond

func TestWhenAWaitEnds(t *testing.T) {
	for name, tt := range map[string]struct {
		answers []answer // after a first call, which is answered at once
		want    time.Duration
		calls   int
	}{
		"one call, then a sleep":             {[]answer{{wait: 900 * ms}}, 900 * ms, 1},
		"a slow reply does not make it late": {[]answer{{wait: 50 * ms, delay: 30 * ms}}, 50 * ms, 1},
		"a little late is used":              {[]answer{{wait: ms, delay: 5 * ms}}, 5 * ms, 1},
		"too late goes to the back":          {[]answer{{wait: ms, delay: 6 * ms}, {wait: 20 * ms}}, 26 * ms, 2},
		"always late still gets through":     {[]answer{{delay: 20 * ms}}, 80 * ms, 4},
		// These ask 10 ms before the permit is due.
		"a long wait asks about holds": {[]answer{{wait: 2000 * ms}, {}}, 2000 * ms, 2},
		"and gives way to one":         {[]answer{{wait: 2000 * ms}, {hold: 500 * ms}, {wait: 500 * ms, hold: 500 * ms}}, 2490 * ms, 3},
		"a lost line is joined again":  {[]answer{{wait: 2000 * ms}, {since: 7}, {wait: 10 * ms, since: 7}}, 2000 * ms, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, client := newScripted(t, append([]answer{{}}, tt.answers...)...)
				require.NoError(t, l.Wait(t.Context()))
				start := time.Now()
				require.NoError(t, l.Wait(t.Context()))
				assert.Equal(t, tt.want, time.Since(start).Truncate(ms)) // less the allowance for drift
				assert.EqualValues(t, 1+tt.calls, client.calls.Load())
			})
		})
	}
}

func TestASilentRedisHoldsNoCallerPastItsContextOrASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := newScripted(t, answer{delay: time.Minute})
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 10*ms)
		defer cancel()
		require.ErrorIs(t, l.Wait(ctx), context.DeadlineExceeded)
		assert.Equal(t, 10*ms, time.Since(start))

		err := l.Wait(t.Context())
		require.ErrorIs(t, err, redislimit.ErrUnavailable)
		require.NotErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, l.Wait(t.Context()), redislimit.ErrUnavailable)
		assert.Equal(t, time.Second, time.Since(start), "in an outage, calls fail at once")
		time.Sleep(2 * time.Minute) // for the call and the probe to end
	})
}

func TestAnOutageIsProbedTenTimesASecondUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := answer{err: errors.New("connection refused")}
		l, client := newScripted(t, down, down, down, answer{})
		start := time.Now()
		for l.Wait(t.Context()) != nil {
			time.Sleep(ms)
		}
		assert.InDelta(t, 300*ms, time.Since(start), float64(ms))
		assert.EqualValues(t, 5, client.calls.Load())
	})
}
