package ticker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/ticker"
)

func TestOneReceiveIsOneToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, log := newTokenBucket(t, perSecond(10), 3), ratetest.NewLog()
		time.Sleep(1050 * time.Millisecond)
		for range 5 {
			<-b.C()
			log.Add()
		}
		assert.Equal(t, ms(1050, 1050, 1050, 1150, 1250), log.Times())
	})
}

func TestStopReleasesEveryWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newTokenBucket(t, ticker.Per(1, time.Hour), 3)
		require.True(t, b.Allow())
		waiters := []<-chan outcome{waiter(t.Context(), b, 3), waiter(t.Context(), b, 1), waiter(t.Context(), b, 2)}
		b.Stop()
		for _, w := range waiters {
			assert.Equal(t, outcome{ticker.ErrStopped, 0}, <-w)
		}
	})
}

func TestAStoppedBucketGivesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newTokenBucket(t, perSecond(1), 3)
		b.Stop()
		assert.False(t, b.Allow())
		assert.ErrorIs(t, b.Wait(t.Context()), ticker.ErrStopped)
		assert.ErrorIs(t, b.SetRate(perSecond(2)), ticker.ErrStopped)
		_, err := b.Resize(2)
		assert.ErrorIs(t, err, ticker.ErrStopped)
		select {
		case <-b.C():
			t.Error("received from a stopped bucket")
		case <-time.After(time.Hour):
		}
	})
}

func TestResizeCarriesTheTokensOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newTokenBucket(t, perSecond(1), 5)
		resize := func(burst int) {
			var err error
			b, err = b.Resize(burst)
			require.NoError(t, err)
			t.Cleanup(b.Stop)
		}
		time.Sleep(time.Minute)
		resize(10)
		assert.Equal(t, 5, allowAll(b), "a larger burst has to be earned")

		time.Sleep(600 * time.Millisecond)
		resize(8)
		assert.Equal(t, outcome{nil, 400 * time.Millisecond}, <-waiter(t.Context(), b, 1))

		time.Sleep(time.Minute)
		_, err := b.Resize(0)
		require.ErrorIs(t, err, ticker.ErrInvalid)
		resize(2)
		assert.Equal(t, 2, allowAll(b))
	})
}
