package invalid

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestErrorsNameTheFieldTheValueAndWhatIsAllowed(t *testing.T) {
	assert.EqualError(t, Range("Workers", 9, 1, 8), "drip: invalid Workers: got 9, want 1 to 8")
	assert.EqualError(t, Negative("Timeout", -time.Second), "drip: invalid Timeout: got -1s, want zero or more")
	assert.ErrorIs(t, Positive("span", 0), Err)
	assert.NoError(t, Range("Workers", 8, 1, 8))
}
