// Package numeral reads the numbers in a rate or a limit that a person has typed.
//
// Its functions take text in lower case with single spaces. They return the exact
// value, or else what they wanted instead, in words for an error message.
package numeral

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

// Digits matches all that may belong to a number. [Number] says whether it is one.
const Digits = `\.?\d(?:[\d_.,'’]| \d)*(?:e[+-]?\d{1,2})?`

var (
	// A number, a multiplier and a noun. An "m" that stands apart could be "messages".
	countPattern = regexp.MustCompile(`^([+-]?)(` + Digits + `)(m\b| ?(?:k|thousand|million|billion)\b)? ?(\pL[\pL ]*)?$`)
	multipliers  = map[string]int64{"": 1, "k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "billion": 1e9}
)

// Count reads a count of things, such as "100", "90k" or "5,000 requests".
func Count(s string) (n *big.Rat, want string) {
	m := countPattern.FindStringSubmatch(s)
	if m == nil {
		return nil, `a count such as "100", "2.5k" or "5,000 requests"`
	}
	sign, digits, multiplier, words := m[1], m[2], strings.TrimSpace(m[3]), m[4]
	if n, want = Number(digits); want != "" {
		return nil, want
	}
	if words != "" && !isNoun(words) {
		return nil, fmt.Sprintf("the count without %q, which could change the number: write it out in digits", words)
	}
	if sign == "-" {
		n.Neg(n)
	}
	return n.Mul(n, big.NewRat(multipliers[multiplier], 1)), ""
}
