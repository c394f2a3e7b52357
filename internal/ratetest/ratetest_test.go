package ratetest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestCheckAllowsTheLimitAndNoMore(t *testing.T) {
	assert.NoError(t, Check(Millis(0, 0, 100, 200, 5000, 5000), 10, 2))
	assert.NoError(t, Check(Millis(0, 95), 10, 1))
	assert.Error(t, Check(Millis(0, 94), 10, 1))
	assert.Error(t, Check(Millis(0, 97, 194), 10, 1), "the tolerance does not add up")
	assert.Error(t, Check(Millis(0, 5000, 5000, 5000), 10, 2), "idleness earns only the burst")
}
