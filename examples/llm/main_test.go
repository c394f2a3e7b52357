package main

import (
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/examples/internal/inmemory"
	"github.com/drip/drip/internal/testprog"
	"github.com/drip/drip/ticker"
)

func TestMain(m *testing.M) {
	testprog.Main(main)
	goleak.VerifyTestMain(m)
}

// runGateway returns the model's bill, its total and the time waited for each reason, once it has checked that no call was lost.
func runGateway(t *testing.T) (bill map[string]usage, total usage, waited map[string]time.Duration) {
	m, err := newModel()
	require.NoError(t, err)
	left, waits, err := run(t.Context(), client{inmemory.Client(m), "http://model.test"})
	require.NoError(t, err)
	waiting := map[string]int{}
	for _, c := range left {
		waiting[c.Tenant]++
	}
	for _, tenant := range tenants {
		u := m.bill[tenant.name]
		assert.Equal(t, tenant.calls, u.answered+waiting[tenant.name], tenant.name)
		total.tokens += u.tokens
		total.refused += u.refused
	}
	waited = map[string]time.Duration{}
	for _, w := range waits {
		waited[w.Reason] = w.Total
	}
	return m.bill, total, waited
}

func TestTenantsUseTheWholeAccountAndNoneIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bill, total, waited := runGateway(t)
		assert.Zero(t, total.refused)
		assert.InDelta(t, 31_000, total.tokens, 1000, "10,000/s for 3 s, and at most the burst of 2,000")
		assert.Equal(t, 5, bill["helpdesk"].answered, "a light tenant is not stuck behind the heavy ones")
		assert.InDelta(t, 1700, bill["trial"].tokens, 200, "500/s for 3 s, and at most the burst of 400")
		assert.InEpsilon(t, 3*bill["tweets"].tokens, bill["books"].tokens, 0.1, "keys share by weight, in what they really use")
		assert.InDelta(t, 27, bill["chat"].answered, 3, "two streams of 200 ms at once, for 3 s")
		for _, reason := range []string{"quota account tokens", "quota tenant tokens", "cap streams"} {
			assert.Greater(t, waited[reason], time.Second, reason)
		}
		assert.Zero(t, waited["hold"])
	})
}

func TestRefusedCallsAreNotLost(t *testing.T) {
	tokenRate = ticker.Per(30_000, time.Second)
	defer func() { tokenRate = accountTokens }()
	synctest.Test(t, func(t *testing.T) {
		_, total, waited := runGateway(t)
		assert.Positive(t, total.refused)
		assert.Positive(t, waited["hold"])
		assert.InDelta(t, 32_000, total.tokens, 2000)
	})
}

func TestACallWithNoAnswerKeepsItsEstimate(t *testing.T) {
	broken := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	c := &call{used: 7}
	require.Error(t, client{inmemory.Client(broken), "http://model.test"}.complete(t.Context(), c))
	assert.Equal(t, -1, c.used)
}

func TestCtrlCPrintsTheBillSoFar(t *testing.T) {
	p := testprog.Start(t, "", "-tokens", "1/h")
	p.Await(&p.Stderr, 1)
	p.Signal(os.Interrupt)
	require.Zero(t, p.Wait(), p.Stderr.String())
	assert.Regexp(t, `books +unlimited +3 +\d+ +\d+ +\d+% +0 +(19\d|200)\n`, p.Stdout.String())
}

func TestTheProgramRunsOverRealSockets(t *testing.T) {
	p := testprog.Start(t, "")
	require.Zero(t, p.Wait(), p.Stderr.String())
	assert.Regexp(t, `helpdesk +unlimited +1 +5 +500 `, p.Stdout.String())
	assert.Regexp(t, `\ncap streams +\d\.\d\ds\n`, p.Stdout.String())
}
