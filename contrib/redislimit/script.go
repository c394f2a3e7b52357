package redislimit

import (
	_ "embed" // for the script
	"fmt"
	"slices"
	"time"
)

var (
	//go:embed bucket.lua
	bucketSource string
	//go:embed limit.lua
	limitSource string

	limitScript = newScript("a limit in format 1", bucketSource+limitSource)
)

// A request is one call of the script. Redis acts once on each caller and number,
// however often the client sends them.
type request struct {
	key    string
	caller string
	number int64
	plan   plan
	orders []order
}

// A reply has so many numbers at its head, and so many for each answer.
const headNumbers, answerNumbers = 3, 4

func (r request) command() command {
	c := command{limitScript, r.key, []any{r.caller, r.number, r.plan.perSecond / 1e6, r.plan.burst}, headNumbers}
	for _, o := range r.orders {
		if c.args = append(c.args, o.text); o.answered {
			c.numbers += answerNumbers
		}
	}
	return c
}

func (r request) probe() command {
	return request{key: r.key, caller: newName(), plan: r.plan}.command()
}

// An order is one thing for the script to do. It does them in turn.
type order struct {
	text     string
	answered bool // it adds an answer to the reply
}

// unnamed stands for a place that cannot be withdrawn, because it has begun.
const unnamed = "-"

// An ask describes a place to reserve. The place begins as soon as first permits
// are there, unless that is more than patience away. It is for least permits, or
// for as many as most if the bucket has them by then.
type ask struct {
	first, least, most float64
	patience           time.Duration
}

func (a ask) String() string {
	return fmt.Sprintf("%.0f %.0f %.0f %d", a.first, a.least, a.most, max(a.patience, 0).Microseconds())
}

// take reserves a place under a name.
func take(name string, a ask) order { return order{fmt.Sprint("take ", name, " ", a), true} }

// move is take, in exchange for the named place. If that can no longer be withdrawn, it stands.
func move(name string, a ask) order { return order{fmt.Sprint("move ", name, " ", a), true} }

// back withdraws the named place or, if it has begun, refunds permits that were taken at the given time.
func back(name string, takenAt instant, permits float64) order {
	return order{text: fmt.Sprintf("back %s %d %.0f", name, takenAt, permits)}
}

// charge takes permits without waiting, into debt if need be.
func charge(permits float64) order { return order{text: fmt.Sprintf("charge %.0f", permits)} }

func hold(d time.Duration) order { return order{text: fmt.Sprint("hold ", d.Microseconds())} }

// A reply is what the script returns.
type reply struct {
	now, hold instant
	since     instant // when the key was made, so a change means that it was lost
	answers   []answer

	sent, received time.Time
}

// An answer is the place that an ask got, or could have had with more patience.
type answer struct {
	at, ends instant // of its first permit and its last
	permits  float64 // or refused, or stands
	left     float64 // in the bucket when it ends
}

const (
	refused = 0
	stands  = -1
)

func parseReply(r result) reply {
	parsed := reply{now: instant(r.numbers[0]), hold: instant(r.numbers[1]), since: instant(r.numbers[2]), sent: r.sent, received: r.received}
	for n := range slices.Chunk(r.numbers[headNumbers:], answerNumbers) {
		parsed.answers = append(parsed.answers, answer{instant(n[0]), instant(n[1]), float64(n[2]), float64(n[3])})
	}
	return parsed
}
