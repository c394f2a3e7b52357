package credit

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAChargeIsSettledOnceWhenItsLastPermitHasBeenAccountedFor(t *testing.T) {
	var p Credit
	settled := map[string][]int{}
	for _, name := range []string{"old", "new"} {
		p.Add(10, func(used int) { settled[name] = append(settled[name], used) })
	}
	small, spanning, rest := p.Take(4), p.Take(9), p.Take(7)
	assert.Zero(t, p.Balance())

	spanning.Settle(20)
	assert.Empty(t, settled)
	small.Settle(1)
	rest.Settle(0)
	assert.Equal(t, map[string][]int{"old": {6 + 1}, "new": {14}}, settled)
}

func TestPermitsThatCannotBeSettledLeaveNoGrant(t *testing.T) {
	var p Credit
	p.Add(5, nil)
	assert.Empty(t, p.Take(3))
	assert.Equal(t, 2, p.Balance())
}

func TestHugeCountsDoNotWrap(t *testing.T) {
	var p Credit
	p.Add(2, func(used int) { assert.Positive(t, used) })
	p.Take(1).Settle(math.MaxInt)
	p.Take(1).Settle(math.MaxInt)
	assert.Equal(t, math.MaxInt, Sum(math.MaxInt-1, 5))
}
