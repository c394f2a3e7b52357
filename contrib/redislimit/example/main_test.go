package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/internal/testprog"
	"github.com/drip/drip/internal/testserver"
)

func TestMain(m *testing.M) {
	testprog.Main(main)
	goleak.VerifyTestMain(m)
}

func TestFourProcessesShareTheLimit(t *testing.T) {
	s := testserver.Start(t, testserver.Redis())
	var copies []*testprog.Process
	for range 4 {
		copies = append(copies, testprog.Start(t, "", "-redis", s.Addr, "-rate", "100/s"))
	}
	var lines []string
	for _, p := range copies {
		require.Zero(t, p.Wait(), p.Stderr.String())
		lines = append(lines, p.Stdout.Lines()...)
	}
	times, err := ratetest.Stamps(lines)
	require.NoError(t, err)
	assert.Len(t, times, 200)
	assert.Less(t, ratetest.Burst(times, 100), 10.0, "with a limit each, it would be 150")
}
