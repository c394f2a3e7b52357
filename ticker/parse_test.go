package ticker_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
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

func TestAnAmbiguousNumberIsRefusedWithTwoReadingsThatAreNot(t *testing.T) {
	for _, c := range []struct{ form, number, thousands, decimals string }{
		{"%s/day", "10.000", "10000", "10"},
		{"%sk requests a day", "1.500", "1500", "1.5"},
		{"%s/s", "1.125", "1125", "1.1250"},
		{"%s/day", "1000,000", "1000000", "1000"},
		{"%s/day", "10,0000", "100000", "10"},
		{"100 per %ss", "3.600", "3600", "3.6"},
	} {
		_, err := ticker.ParseRate(fmt.Sprintf(c.form, c.number))
		require.ErrorIs(t, err, ticker.ErrInvalid, c.number)
		assert.ErrorContains(t, err, fmt.Sprintf("want %q or %q, as %q is ambiguous", c.thousands, c.decimals, c.number))
		for _, reading := range []string{c.thousands, c.decimals} {
			_, err := ticker.ParseRate(fmt.Sprintf(c.form, reading))
			assert.NoError(t, err)
		}
	}
}

func TestAWordThatCouldChangeTheNumberIsNeverSkipped(t *testing.T) {
	for words := range strings.SplitSeq("b,kb,mb,mib,mibs,gbs,byte,bytes,kbytes,megabytes,kibibytes,octets,bits,mbit,mbits,gigabits,"+
		"kbps,megs,gigs,m,g,bn,mm,mio,mil,grand,hundred,hundreds,thousands,millions,trillion,dozen,dozens,lakh,lakhs,crores,"+
		"pairs,percent,kreq,kreqs,kops,mtok,mtokens,kilotokens,ms,seconds,minutes,hours,bursts,"+
		"dozen eggs,hundred requests,mb files,concurrent requests,requests max", ",") {
		for _, form := range []string{"10 %s/s", "10k %s per day", "1 %s in 5s"} {
			_, err := ticker.ParseRate(fmt.Sprintf(form, strings.ToUpper(words)))
			assert.ErrorContains(t, err, fmt.Sprintf("without %q, which could change the number", words))
		}
	}
	for _, text := range []string{"10MB/s", "10kB/s", "10Mbps", "10Ki/s", "1B/day", "10kreq/s"} {
		_, err := ticker.ParseRate(text)
		assert.ErrorIs(t, err, ticker.ErrInvalid, text)
	}
}

func FuzzACountWithItsThousandsMarkedIsNeverMisread(f *testing.F) {
	for _, n := range []uint32{1, 999, 1000, 1500, 10_000, 999_999, 1_000_000, 1_234_567_890} {
		f.Add(n)
	}
	f.Fuzz(func(t *testing.T, seed uint32) {
		n := max(int(seed%math.MaxInt32), 1)
		for _, mark := range []string{",", ".", " ", "\u00a0", "'", "’", "_"} {
			text := strconv.Itoa(n)
			for i := len(text) - 3; i > 0; i -= 3 {
				text = text[:i] + mark + text[i:]
			}
			r, err := ticker.ParseRate(text + "/day")
			if strings.Count(text, ".") == 1 {
				require.ErrorContains(t, err, "ambiguous", text)
			} else {
				require.NoError(t, err)
				require.Equal(t, ticker.Per(n, day), r, text)
			}
		}
	})
}
