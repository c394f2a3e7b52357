package pace

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALeaseDecidesAsItsBucketWould(t *testing.T) {
	rates := []Rate{Per(3, time.Second), Per(7, 3*time.Second), Per(1, 24*time.Hour), Per(1e9+7, time.Second), Per(5, 2)}
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			r, burst := rates[random.IntN(len(rates))], 1+random.Int64N(4)
			clock, plain, shared, leased := NewClock(), NewBucket(r, burst), NewSharedAccount(r, burst), 0
			for range 300 {
				now := clock.Now()
				switch random.IntN(8) {
				case 0:
					time.Sleep(plain.Due(1) - now - time.Duration(random.IntN(2)))
				case 1:
					time.Sleep(time.Duration(random.Int64N(int64(2 * time.Second))))
				case 2:
					n := random.Int64N(7) - 3
					plain.Take(now, n)
					shared.Take(now, n)
				case 3:
					require.Equal(t, max(plain.Due(1), now), max(shared.Due(1), now), "seed %d", seed)
				default:
					ok, known := shared.Try(clock)
					if !known {
						shared.Lend(now)
						continue
					}
					leased++
					require.Equal(t, plain.Due(1) <= now, ok, "seed %d", seed)
					if ok {
						plain.Take(now, 1)
					}
				}
			}
			require.Positive(t, leased)
		})
	}
}

func TestALeaseThatIsRecalledUnderRacingCallersGrantsEachPermitOnce(t *testing.T) {
	const burst = 20_000
	clock, shared := NewClock(), NewSharedAccount(Per(1, 24*time.Hour), burst)
	gate := NewGate(clock, shared)
	var (
		granted atomic.Int64
		wg      sync.WaitGroup
	)
	for range 8 {
		wg.Go(func() {
			for i := range burst / 4 {
				ok, known := shared.Try(clock)
				if !known || !ok || i%50 == 0 {
					if ok {
						granted.Add(1)
					}
					_, ok = gate.TryN(1)
					gate.IfIdle(shared.Lend)
				}
				if ok {
					granted.Add(1)
				}
			}
		})
	}
	wg.Wait()
	assert.EqualValues(t, burst, granted.Load())
}
