package numeral

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

// ambiguous matches a number whose one mark may be for thousands or for decimals. "5,000"
// is not among them: the words of a rate are English, and so is that way of writing it.
var ambiguous = regexp.MustCompile(`^(?:[1-9]\d{0,2}\.\d{3}|[1-9]\d{3,},\d{3,}|[1-9]\d*,\d{4,})$`)

// notations are the ways to write a number, each with its whole part and what follows
// the decimal mark as submatches. The first that matches is the one meant.
var notations = []*regexp.Regexp{
	regexp.MustCompile(`^(\d+(?:_\d+)*)?(?:\.(\d*))?(e.+)?$`),     // 1234.5, 1_234.5, 1.2e3
	regexp.MustCompile(`^([1-9]\d{0,2}(?:,\d{3})+)(?:\.(\d+))?$`), // 1,234.5
	regexp.MustCompile(`^([1-9]\d{0,2}(?:\.\d{3})+)(?:,(\d+))?$`), // 1.234,5

	regexp.MustCompile(`^([1-9]\d{0,2}(?:[ '’]\d{3})+)(?:[.,](\d+))?$`), // 1 234,5 and 1'234.5
	regexp.MustCompile(`^(\d+),(\d+)$`),                                 // 0,5
}

var marks = regexp.MustCompile(`\D`)

// Number reads text that matches [Digits].
func Number(s string) (n *big.Rat, want string) {
	if ambiguous.MatchString(s) {
		return nil, fmt.Sprintf("%q or %q, as %q is ambiguous: its mark may be for thousands or for decimals",
			marks.ReplaceAllString(s, ""), asDecimal(s), s)
	}
	for _, notation := range notations {
		if m := notation.FindStringSubmatch(s); m != nil {
			// Any digits around a point are a number, so this cannot fail.
			n, _ = new(big.Rat).SetString(marks.ReplaceAllString(m[1], "") + "." + strings.Join(m[2:], ""))
			return n, ""
		}
	}
	return nil, fmt.Sprintf(`a number such as "1500", "1,500" or "1.5" in place of %q`, s)
}

// asDecimal spells an ambiguous number so that it can only be read as a decimal.
func asDecimal(s string) string {
	s = strings.TrimSuffix(strings.TrimRight(marks.ReplaceAllString(s, "."), "0"), ".")
	if ambiguous.MatchString(s) {
		return s + "0"
	}
	return s
}
