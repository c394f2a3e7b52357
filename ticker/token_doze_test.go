package ticker

import (
	"context"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func tokensAt(t *testing.T, r Rate, burst int) *TokenBucket {
	b, err := NewTokenBucket(r, burst)
	require.NoError(t, err)
	t.Cleanup(b.Stop)
	return b
}

// Each wake-up of refill would put a token in the channel, so an empty one shows that there were none.
func TestABucketThatNobodyListensToRefillsWithoutWaking(t *testing.T) {
	for _, burst := range []int{10, 1000} {
		for name, last := range map[string]func(*testing.T, *TokenBucket){
			"Allow":   func(t *testing.T, b *TokenBucket) { require.False(t, b.Allow()) },
			"Wait":    func(t *testing.T, b *TokenBucket) { require.NoError(t, b.Wait(t.Context())) },
			"SetRate": func(t *testing.T, b *TokenBucket) { require.NoError(t, b.SetRate(Per(2, time.Second))) },
			"a Wait that gives up": func(t *testing.T, b *TokenBucket) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				defer cancel()
				require.Error(t, b.Wait(ctx))
			},
		} {
			synctest.Test(t, func(t *testing.T) {
				b := tokensAt(t, Per(1, time.Second), burst)
				require.NoError(t, b.WaitN(t.Context(), burst))
				last(t, b)
				time.Sleep(time.Hour)
				assert.Empty(t, b.tokens, name)
				for range burst {
					require.True(t, b.Allow(), name)
				}
				assert.False(t, b.Allow(), name)
			})
		}
	}
}

func TestAskingForTheChannelKeepsItRefilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tokensAt(t, Per(1, time.Second), 10)
		require.NoError(t, b.WaitN(t.Context(), 10))
		time.Sleep(3 * time.Second)
		c := b.C()
		assert.Len(t, c, 3)
		time.Sleep(2500 * time.Millisecond)
		assert.Len(t, c, 5)
	})
}

func TestATokenBucketGrantsWhatAMeterWouldHoweverItIsUsed(t *testing.T) {
	for seed := range uint64(32) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			burst := []int{1, 2, 7, 2 * bulk}[seed%4]
			b := tokensAt(t, Per(10, time.Second), burst)
			m, err := NewMeter(Per(10, time.Second), burst)
			require.NoError(t, err)
			waitsLikeTheMeter := func(n int, wait func()) {
				want, ok := m.TryN(n)
				start := time.Now()
				wait()
				require.Equal(t, want, time.Since(start), "seed %d", seed)
				if !ok {
					m.Adjust(n)
				}
			}
			for step := range 150 {
				switch n := 1 + random.IntN(burst); random.IntN(6) {
				case 0:
					time.Sleep(time.Duration(n*random.IntN(12)) * 25 * time.Millisecond)
				case 1:
					waitsLikeTheMeter(n, func() { require.NoError(t, b.WaitN(t.Context(), n)) })
				case 2:
					r := Per(5<<random.IntN(3), time.Second)
					require.NoError(t, b.SetRate(r))
					require.NoError(t, m.SetRate(r))
				case 3:
					if step > 100 {
						waitsLikeTheMeter(1, func() { <-b.C() })
					}
				default:
					for range n {
						require.Equal(t, m.Allow(), b.Allow(), "seed %d", seed)
					}
				}
				if random.IntN(2) == 0 {
					synctest.Wait()
				}
			}
		})
	}
}
