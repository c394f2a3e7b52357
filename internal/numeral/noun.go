package numeral

import "regexp"

// things are the nouns that are known in the singular too.
const things = `(?:r|req|request|call|job|op|operation|tok|token|query|msg|message|mail|email|sms|event|` +
	`item|task|page|row|record|file|read|write|tx|txn|transaction|attempt|batch)`

var (
	// After a number, a word that scales it is nearly always singular ("5 dozen", "2 lakh",
	// "10 MB"). So a word is a noun only if it is known, or is a plural.
	noun = regexp.MustCompile(`^(?:(?:api|http|input|output|read|write) )?(?:` + things + `s?|(\pL{3,}s))$`)

	// measure matches the plurals that are amounts of something.
	measure = regexp.MustCompile(`^(?:` +
		`.*(?:byte|octet|bp)|[kmgtp]?i?(?:b|bit)|meg|gig|` + // of data
		`.*second|.?sec|min|minute|hour|day|week|month|year|` + // of time
		`pair|ten|dozen|score|hundred|thousand|.*illion|mil|lakh|lac|crore|halve|percent|.*burst.*|` +
		`(?:milli|kilo|mega|giga|tera|kibi|mebi|gibi|tebi).*|[kmg]` + things + // "kreqs"
		`)s$`)
)

// isNoun reports whether words only name what is counted, so that they can be left out.
func isNoun(words string) bool {
	m := noun.FindStringSubmatch(words)
	return m != nil && !measure.MatchString(m[1])
}
