package queue_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/ticker"
)

func TestARateThatRisesAndFallsLeavesNoBurst(t *testing.T) {
	for _, high := range []ticker.Rate{ticker.Per(1e6, time.Second), ticker.Unlimited()} {
		synctest.Test(t, func(t *testing.T) {
			b, log := filled(t, tenASecond, 5, 1, 2, 3, 4), ratetest.NewLog()
			b.Close()
			<-b.C()
			require.NoError(t, b.SetRate(high))
			time.Sleep(time.Second)
			require.NoError(t, b.SetRate(tenASecond))
			for range b.C() {
				log.Add()
			}
			assert.Equal(t, ratetest.Millis(1000, 1100, 1200), log.Times())
		})
	}
}
