package ticker_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/ticker"
)

func TestAFractionThatAProgramPrintedIsReadAsThatFraction(t *testing.T) {
	for text, want := range map[string]ticker.Rate{
		"1.6666666666666667/s":     ticker.Per(100, time.Minute),
		"1.1574074074074073e-05/s": ticker.Per(1, day),
		"0.30000000000000004/s":    ticker.Per(18, time.Minute),
	} {
		got, err := ticker.ParseRate(text)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
}

func TestAnyPrintedFloatIsReadToAPartInABillion(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		x := math.Pow(10, 20*random.Float64()-7) // from three a year upwards
		for _, format := range []string{"%v/s", "%.20f/s"} {
			r, err := ticker.ParseRate(fmt.Sprintf(format, x))
			require.NoError(t, err)
			require.InEpsilon(t, x, r.PerSecond(), 1e-9)
		}
	}
}
