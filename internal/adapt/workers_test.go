package adapt_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drip/drip/internal/adapt"
)

func TestWorkersNarrowToAServerOfEightSlots(t *testing.T) {
	w := adapt.NewWorkers(200)
	var now time.Duration
	for range 500 {
		n := w.Limit()
		s := w.Start(now, n)
		now += time.Duration(max(n, 8)) * time.Millisecond
		for range n {
			w.Served(s, now)
		}
	}
	assert.InDelta(t, 12, w.Limit(), 8)
}
