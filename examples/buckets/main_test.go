package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheTokenBucketBurstsAndTheLeakyBucketSmooths(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(&out))
		assert.Equal(t, `request  time  token bucket  leaky bucket
      1  0.0s  allowed       allowed
      2  0.5s  allowed       allowed
      3  1.0s  allowed       allowed
      4  1.5s  allowed       allowed
      5  2.0s  allowed       allowed
      6  2.5s  allowed       allowed
      7  3.0s  allowed       allowed
      8  3.5s  allowed       allowed
      9  4.0s  allowed       allowed
     10  4.5s  denied        allowed

second        0   1   2   3   4   5   6   7   8   9
arrivals      *.*.*.*.*.*.*.*.*.*..................
token bucket  *.*.*.*.*.*.*.*.*.x..................  lets a burst through, then denies (x)
leaky bucket  *...*...*...*...*...*...*...*...*...*  queues the burst, and smooths it
`, out.String())
	})
}
