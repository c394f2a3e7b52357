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
