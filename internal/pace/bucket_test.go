package pace

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// takeAll takes permits one by one at a single instant, and counts them.
func takeAll(b *Bucket, now time.Duration) (n int) {
	for ; b.Due(1) <= now; n++ {
		b.Take(now, 1)
	}
	return n
}

// Timers are never late under synctest, so lateness is tested here.
func TestALateWakeUpIsMadeGoodByFourMillisecondsAtMost(t *testing.T) {
	const interval = 100 * time.Microsecond
	for late, want := range map[time.Duration]int{0: 1, time.Millisecond: 11, 4 * time.Millisecond: 41, 2 * time.Second: 41} {
		b := NewBucket(Per(1, interval), 1)
		b.Take(0, 1)
		b.Woke(interval+late, 1)
		assert.EqualValues(t, want, b.Owed(interval+late), "late by %v", late)
		assert.Equal(t, want, takeAll(&b, interval+late), "late by %v", late)
	}
}

func TestIdlenessEndsACatchUp(t *testing.T) {
	b := NewBucket(Per(10_000, time.Second), 1)
	b.Take(0, 1)
	b.Woke(3*time.Millisecond, 1)
	b.Take(3*time.Millisecond, 1)
	assert.Equal(t, 1, takeAll(&b, 3*time.Millisecond+idleGap))
}

func TestTheEndOfAHoldReleasesNoMoreThanWasKeptForIt(t *testing.T) {
	b := NewBucket(Per(1000, time.Second), 50)
	b.Hold(time.Second, 1)
	assert.Zero(t, takeAll(&b, time.Second-1))
	b.Woke(time.Second+time.Millisecond, 1)
	assert.Equal(t, 2, takeAll(&b, time.Second+time.Millisecond), "one kept, and one earned since")
}

func TestDueAgreesWithExactArithmetic(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	anySize := func() int64 { return 1 + rng.Int64N(1<<rng.IntN(63)) }
	for range 20_000 {
		n, d, burst := anySize(), anySize(), min(anySize(), MaxBurst)
		b := NewBucket(Per(n, time.Duration(d)), burst)
		b.Take(0, burst)

		want := new(big.Int).Mul(big.NewInt(burst), big.NewInt(d))
		want.Div(want.Add(want, big.NewInt(n-1)), big.NewInt(n))
		if !want.IsInt64() {
			require.Equal(t, Never, b.Full())
			continue
		}
		b.Take(time.Duration(rng.Int64N(want.Int64())), 0) // stopping on the way loses nothing
		require.EqualValues(t, want.Int64(), b.Full(), "%d per %d ns, burst %d", n, d, burst)
	}
}

func TestExtremeChargesDoNotOverflow(t *testing.T) {
	b := NewBucket(Per(1, time.Second), 5)
	for range 20 {
		b.Take(0, math.MaxInt64)
	}
	assert.Equal(t, Never, b.Due(1))
	for range 20 {
		b.Take(0, math.MinInt64)
	}
	assert.Equal(t, 5, takeAll(&b, 0))
}

func TestBackoffDoublesWithJitterUpToItsCap(t *testing.T) {
	for failures, ceiling := range map[int]time.Duration{1: 100 * time.Millisecond, 4: 800 * time.Millisecond, math.MaxInt: 30 * time.Second} {
		seen := map[time.Duration]bool{}
		for range 100 {
			d := Backoff(failures)
			require.True(t, ceiling/2 < d && d <= ceiling, "%v after %d failures", d, failures)
			seen[d] = true
		}
		assert.Greater(t, len(seen), 50)
	}
}
