package main

import (
	"fmt"
	"time"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// buckets sends the same bursts through both kinds of pool, and draws when the jobs started.
func buckets() table {
	const perSecond, burst, seconds = 5, 5, 7
	r := ticker.Per(perSecond, scaled(time.Second))
	arrivals, leaky, token := ratetest.NewLog(), ratetest.NewLog(), ratetest.NewLog()
	toLeaky, finishLeaky := dripPool(background, pool.LeakyBucket(r))(leaky.Add)
	toToken, finishToken := dripPool(background, pool.TokenBucket(r, burst))(token.Add)
	for _, b := range []struct{ millis, jobs int }{{200, 9}, {3000, 4}, {4700, 10}} {
		time.Sleep(scaled(time.Duration(b.millis)*time.Millisecond) - arrivals.Now())
		for range b.jobs {
			arrivals.Add()
			toLeaky()
			toToken()
		}
	}
	finishToken()
	finishLeaky()

	const left, dot = 170.0, 7.0
	x := func(s float64) float64 { return left + (chartWidth-left-24)*s/seconds }
	var c chart
	t := table{"in the picture | jobs | most at once | last, in seconds"}
	for _, line := range []struct {
		name, fill string
		y          float64
		log        *ratetest.Log
	}{
		{"arrivals", grey, 130, arrivals},
		{"leaky bucket", blue, 180, leaky},
		{"token bucket, burst 5", blue, 255, token},
	} {
		c.text(left-12, line.y-2, "end", line.name)
		c.box(left, line.y, x(seconds)-left, 1, grey)
		times, stack, most, last := line.log.Times(), 0, 0, -1.0
		for _, at := range times {
			if s := at.Seconds() / *scale; x(s)-x(last) > dot {
				stack, last = 0, s
			}
			stack++
			most = max(most, stack)
			c.box(x(last)-dot/2, line.y-float64(stack)*(dot+1.5), dot, dot, line.fill)
		}
		t.row("%s | %d | %d | %.1f", line.name, len(times), most, last)
	}
	for s := range seconds + 1 {
		c.text(x(float64(s)), 276, "middle", fmt.Sprint(s, " s"))
	}
	c.save("buckets", "When jobs start, at a rate of 5/s", 290)
	return t
}
