package ticker

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/numeral"
	"github.com/drip/drip/internal/pace"
)

const (
	maxRateText   = 256
	everydayUnits = 4 // the first of units
)

// units are in the order in which String tries them, by their first names.
var units = []struct {
	span  time.Duration
	names []string
}{
	{time.Second, []string{"s", "sec", "secs", "second", "seconds"}},
	{time.Minute, []string{"min", "m", "mins", "minute", "minutes"}},
	{time.Hour, []string{"h", "hr", "hrs", "hour", "hours"}},
	{24 * time.Hour, []string{"day", "d", "days"}},
	{7 * 24 * time.Hour, []string{"week", "w", "wk", "weeks"}},
	{time.Millisecond, []string{"ms", "msec", "millisecond", "milliseconds"}},
	{time.Microsecond, []string{"us", "µs", "μs", "microsecond", "microseconds"}},
	{time.Nanosecond, []string{"ns", "nanosecond", "nanoseconds"}},
}

// These match text in lower case with single spaces.
var (
	// A count, then a span or its initial: "10 req/2s", "10 per hour", "10 a day", "10 rpm".
	ratePattern = regexp.MustCompile(`^(.+?) ?(?:(?:/|per|every|an? | (?:each|in|within)(?: an?)? ) ?([^\pL ].*|\pL+)|[rqt]p([smhd]))$`)
	// One term of a span: "min", "250ms", or the "1h" of "1h30m".
	termPattern = regexp.MustCompile(`^(` + numeral.Digits + `)? ?(\pL+) ?`)
	bareNumber  = regexp.MustCompile(`^` + numeral.Digits + `k?$`)
)

// ParseRate reads a rate as people type one, in any letter case and spacing:
//
//	100/s     5,000 requests per hour   100 in 15 minutes   1/1h30m    600 rpm
//	0.5/s     1 000/h                   every 5s            1/250ms    90K TPM
//	1M/day    14 emails/s               10/2m               10r/s      unlimited
//
// Spans run from nanoseconds to weeks. An "m" is a million in the count, and a minute
// in the span. A comma marks thousands in "1,500", and decimals in "1,5" or "0,125".
//
// What has two readings is refused, with both in the error: "10.000/day", or a number
// with no span. So is a word that could change the number, as in "10 MB/s", and text
// longer than 256 bytes. A number with more digits than a Rate can hold, such as
// 1.6666666666666667, is rounded by a part in 10¹⁵ at most. Errors match [ErrInvalid].
func ParseRate(s string) (Rate, error) {
	if len(s) > maxRateText {
		return Rate{}, invalid.Value("rate", fmt.Sprintf("%d bytes of text", len(s)), fmt.Sprintf("at most %d", maxRateText))
	}
	r, want := parseRate(strings.Join(strings.Fields(strings.ToLower(s)), " "))
	if want != "" {
		return Rate{}, invalid.Value("rate", strconv.Quote(s), want)
	}
	return r, nil
}

// parseRate reads text in lower case with single spaces, or says what it wanted instead.
func parseRate(s string) (r Rate, want string) {
	switch {
	case s == "unlimited":
		return Unlimited(), ""
	case bareNumber.MatchString(s):
		return r, fmt.Sprintf(`a unit of time, as a number alone is ambiguous: "%[1]s/s", "%[1]s/min" or "%[1]s/h"`, s)
	case strings.HasPrefix(s, "every"):
		s = "1 " + s
	}
	m := ratePattern.FindStringSubmatch(s)
	if m == nil {
		return r, `a count per span, such as "100/s", "5000 per hour" or "10/2m", or "unlimited"`
	}
	n, want := numeral.Count(m[1])
	if want != "" {
		return r, want
	}
	span, want := parseSpan(m[2] + m[3])
	if want != "" {
		return r, want
	}
	if n.Sign() <= 0 || span.Sign() <= 0 {
		return r, `a positive count per positive span, or "unlimited"`
	}
	perNano := n.Quo(n, span)
	if !fits(perNano) {
		if perNano = simplified(perNano); !fits(perNano) {
			return r, "fewer digits: in lowest terms, the count and the span in nanoseconds must each fit in 63 bits"
		}
	}
	return Rate(pace.Per(perNano.Num().Int64(), time.Duration(perNano.Denom().Int64()))), ""
}

func fits(x *big.Rat) bool { return x.Num().IsInt64() && x.Denom().IsInt64() }

// simplified returns the simplest fraction within a part in 10¹⁵ of x. For the
// digits that a program prints for 100.0/60, that is 5/3 again.
func simplified(x *big.Rat) *big.Rat {
	slack := new(big.Rat).Mul(x, big.NewRat(1, 1e15))
	return simplest(new(big.Rat).Sub(x, slack), new(big.Rat).Add(x, slack))
}

// simplest returns the fraction with the smallest terms from lo to hi, which are
// positive. It follows their continued fractions until they part.
func simplest(lo, hi *big.Rat) *big.Rat {
	whole := new(big.Rat).SetInt(new(big.Int).Quo(lo.Num(), lo.Denom()))
	if lo.IsInt() {
		return whole
	}
	if next := new(big.Rat).Add(whole, big.NewRat(1, 1)); next.Cmp(hi) <= 0 {
		return next
	}
	rest := simplest(hi.Inv(hi.Sub(hi, whole)), lo.Inv(lo.Sub(lo, whole)))
	return whole.Add(whole, rest.Inv(rest))
}

// parseSpan returns a span in nanoseconds, or says what it wanted instead.
func parseSpan(s string) (span *big.Rat, want string) {
	// What Go prints for a Duration has one reading, even if it is "1.125s".
	if d, err := time.ParseDuration(s); err == nil && d.String() == s {
		return big.NewRat(int64(d), 1), ""
	}
	span = new(big.Rat)
	for rest := s; rest != ""; {
		m := termPattern.FindStringSubmatch(rest)
		if m == nil || unitNamed(m[2]) == 0 || m[1] == "" && m[0] != s { // only a lone unit may go without a number
			return nil, `a span in ns, us, ms, s, min, h, days or weeks, such as "s", "250ms" or "30 days"`
		}
		n, want := numeral.Number(cmp.Or(m[1], "1"))
		if want != "" {
			return nil, want
		}
		span.Add(span, n.Mul(n, big.NewRat(int64(unitNamed(m[2])), 1)))
		rest = rest[len(m[0]):]
	}
	return span, ""
}

func unitNamed(name string) time.Duration {
	for _, u := range units {
		if slices.Contains(u.names, name) {
			return u.span
		}
	}
	return 0
}
