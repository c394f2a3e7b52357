package main

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestACallIsChargedItsCostOrElseItsEstimate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quota := must(ticker.NewMeter(ticker.Per(100, time.Hour), 100))
		require.NoError(t, withinQuota(t.Context(), quota, 50, func() (int, error) { return 5, nil }))
		require.Error(t, withinQuota(t.Context(), quota, 50, func() (int, error) { return 0, errors.New("lost") }))
		left, _ := quota.Remaining()
		assert.Equal(t, 45, left)
	})
}

func TestACustomerGetsTheirPlanOrTheDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := must(perCustomer(map[string]pool.Limit{"pro": must(pool.ParseLimit("10/s burst 20"))}))
		for customer, burst := range map[string]int{"pro": 20, "stranger": 5} {
			_, ok := limits.TryN(customer, burst)
			assert.True(t, ok)
			assert.False(t, limits.Allow(customer))
		}
	})
}

func TestADailyQuotaStartsAgainAtMidnightInItsZone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which begins at midnight UTC
		quota := must(dailyQuota(time.FixedZone("", -8*60*60)))
		require.NoError(t, quota.WaitN(t.Context(), 25_000))
		wait, _ := quota.TryN(1)
		assert.Equal(t, 8*time.Hour, wait)
	})
}

func TestCallsThatShareASlotTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots, start, done := must(ticker.NewSlots(func(string) int { return 1 })), time.Now(), make(chan error)
		for range 2 {
			go func() { done <- inSlot(t.Context(), slots, "", func() error { time.Sleep(time.Second); return nil }) }()
		}
		require.NoError(t, errors.Join(<-done, <-done))
		assert.Equal(t, 2*time.Second, time.Since(start))
	})
}
