package httplimit

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/drip/drip/internal/pace"
)

const (
	minute, hour, day = 60, 60 * 60, 24 * 60 * 60 // in seconds
	maxInteger        = 999_999_999_999_999       // in a structured header
)

// tell adds a client's plan and standing to h, after those of any handlers further out.
func tell(h http.Header, r pace.Rate, b pace.Bucket, now time.Duration) {
	name := bucketPolicy
	if outer := strings.Count(joined(h, "Ratelimit-Policy"), `"`+bucketPolicy); outer > 0 {
		name = fmt.Sprint(name, "-", outer+1)
	}
	add := func(header, parameters string) { // on one line, for clients that read only the first
		h.Set(header, strings.Join(append(h.Values(header), `"`+name+`";`+parameters), ", "))
	}
	add("Ratelimit-Policy", policy(r))
	add("Ratelimit", standing(b, now))
}

// policy gives r as so many requests in a whole number of seconds. Where
// only huge numbers would be exact, it understates r by a thousandth at most.
func policy(r pace.Rate) string {
	_, d := r.Terms()
	window, _ := pace.Per(int64(d), time.Second).Terms() // the fewest seconds that earn a whole number
	for _, usual := range []int64{1, minute, hour, day} {
		if usual%window == 0 {
			window = usual
			break
		}
	}
	quota := math.Round(r.PerSecond() * float64(window))
	if window > day && quota > 1000 {
		window = max(day, int64(1000/r.PerSecond()))
		quota = math.Floor(r.PerSecond() * float64(window))
	}
	return fmt.Sprintf("q=%d;w=%d", int64(min(quota, maxInteger)), window)
}

// standing says how many requests b has now, and in how many seconds it has one more.
//
// A client that obeys it sends no more than that many in that time. So the time is
// rounded up only if the client loses nothing by it: its bucket has room, and it
// earns no second request meanwhile.
func standing(b pace.Bucket, now time.Duration) string {
	free := b.Owed(now)
	next, second := b.Due(free+1)-now, b.Due(free+2)-now
	seconds := int64(next / time.Second)
	if up := roundUp(next, time.Second); free+2 <= b.Burst() && up < roundUp(second, time.Second) {
		seconds = up
	}
	return fmt.Sprintf("r=%d;t=%d", free, seconds)
}
