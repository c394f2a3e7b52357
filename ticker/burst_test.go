package ticker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/ticker"
)

// A resizable is a bucket of 1/s, whose burst starts at 100.
type resizable struct {
	allow    func() bool
	setBurst func(int)
}

func (r resizable) Allow() bool { return r.allow() }

func everyResizable(t *testing.T, test func(*testing.T, resizable)) {
	for name, open := range map[string]func(*testing.T) resizable{
		"Meter": func(t *testing.T) resizable {
			m := newMeter(t, perSecond(1), 100)
			return resizable{m.Allow, func(burst int) { require.NoError(t, m.SetBurst(burst)) }}
		},
		"TokenBucket": func(t *testing.T) resizable {
			b := newTokenBucket(t, perSecond(1), 100)
			return resizable{func() bool { return b.Allow() }, func(burst int) {
				var err error
				b, err = b.Resize(burst)
				require.NoError(t, err)
				t.Cleanup(b.Stop)
			}}
		},
		"Keyed": func(t *testing.T) resizable {
			p := &plan{perSecond(1), 100}
			l := keyOf(newKeyed(t, p), "a")
			l.TryN(0)
			return resizable{l.Allow, func(burst int) {
				p.burst = burst
				l.TryN(0)
			}}
		},
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, open(t)) }) })
	}
}

func TestABurstThatFallsAndRisesHasToBeEarned(t *testing.T) {
	for _, spent := range []bool{false, true} {
		everyResizable(t, func(t *testing.T, b resizable) {
			if spent {
				require.Equal(t, 100, allowAll(b))
			}
			b.setBurst(1)
			time.Sleep(10 * time.Second)
			b.setBurst(100)
			assert.Equal(t, 1, allowAll(b))
			time.Sleep(10 * time.Second)
			assert.Equal(t, 10, allowAll(b))
		})
	}
}

func TestABurstThatKeepsChangingGrantsOnlyTheRate(t *testing.T) {
	everyResizable(t, func(t *testing.T, b resizable) {
		granted := allowAll(b)
		for range 40 {
			b.setBurst(1)
			time.Sleep(250 * time.Millisecond)
			b.setBurst(100)
			granted += allowAll(b)
		}
		assert.Equal(t, 110, granted)
	})
}

func TestARefundDoesNotBringBackABurstThatWasTakenAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(t, ticker.Per(1, time.Hour), 100)
		settle := charge(t, m, 100)
		require.NoError(t, m.SetBurst(1))
		require.NoError(t, m.SetBurst(100))
		settle(0)
		assert.Equal(t, 1, allowAll(m))
	})
}
