package ticker

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drip/drip/internal/invalid"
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

const (
	number = `(?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,2})?`
	noun   = `(?:r|reqs?|requests?|calls?|jobs?|ops?|tokens?)?`
)

var (
	// "10 req/2s", "10 per hour", "10 a day" or "10 rpm": a count, then a span or its initial.
	ratePattern = regexp.MustCompile(`^([+-]?` + number + `) ?(?:` + noun + ` ?(?:/|per|every|an? ) ?(.+)|[rqt]p([smhd]))$`)
	// One term of a span: "min", "250ms", or the "1h" of "1h30m".
	termPattern = regexp.MustCompile(`^(` + number + `)? ?(\pL+) ?`)
	bareNumber  = regexp.MustCompile(`^` + number + `$`)
	digitComma  = regexp.MustCompile(`\d,\d`)
)

// ParseRate reads a rate as people type one, in any letter case and spacing:
//
//	100/s   100/sec   5000 per hour   10/2m   1/250ms   1/1h30m
//	0.5/s   1000/day  600 rpm         10r/s   unlimited
//
// Spans run from nanoseconds to weeks, and "m" is a minute. A number with no
// span, or with a comma in it, is ambiguous and is refused, as is text longer
// than 256 bytes. A number with more digits than a Rate can hold, such as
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
	case digitComma.MatchString(s):
		return r, `no comma, which is ambiguous: it may mark thousands or decimals; write "1000/min" or "1.5/min"`
	case bareNumber.MatchString(s):
		return r, fmt.Sprintf(`a unit of time, as a number alone is ambiguous: "%[1]s/s", "%[1]s/min" or "%[1]s/h"`, s)
	}
	m := ratePattern.FindStringSubmatch(s)
	if m == nil {
		return r, `a count per span, such as "100/s", "5000 per hour" or "10/2m", or "unlimited"`
	}
	count, span := decimal(m[1]), parseSpan(m[2]+m[3])
	switch {
	case span == nil:
		return r, `a span in ns, us, ms, s, min, h, days or weeks, such as "s" or "250ms"`
	case count.Sign() <= 0 || span.Sign() == 0:
		return r, `a positive count per positive span, or "unlimited"`
	}
	perNano := count.Quo(count, span)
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

// parseSpan returns a span in nanoseconds, or nil.
func parseSpan(s string) *big.Rat {
	sum := new(big.Rat)
	for rest := s; rest != ""; {
		m := termPattern.FindStringSubmatch(rest)
		if m == nil || m[1] == "" && m[0] != s { // only a lone unit may go without a number
			return nil
		}
		term := big.NewRat(int64(unitNamed(m[2])), 1)
		if term.Sign() == 0 {
			return nil
		}
		if m[1] != "" {
			term.Mul(term, decimal(m[1]))
		}
		sum.Add(sum, term)
		rest = rest[len(m[0]):]
	}
	return sum
}

func unitNamed(name string) time.Duration {
	for _, u := range units {
		if slices.Contains(u.names, name) {
			return u.span
		}
	}
	return 0
}

// decimal converts text that matched the number pattern, which cannot fail.
func decimal(s string) *big.Rat {
	n, _ := new(big.Rat).SetString(strings.ReplaceAll(s, "_", ""))
	return n
}
