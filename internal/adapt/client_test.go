package adapt_test

import (
	"math/rand/v2"
	"time"

	"github.com/drip/drip/internal/adapt"
	"github.com/drip/drip/internal/pace"
)

// A limiter is a simulated server that refuses requests past a rate, and names no wait.
type limiter struct {
	limit   float64       // in a second
	burst   float64       // requests that it admits on top of the one that is due,
	window  time.Duration // or else it counts afresh in each of these
	latency time.Duration // for an answer to come back
	work    time.Duration // more, if the request was admitted
	jitter  time.Duration // the most by which a request is late
	stray   float64       // the share of requests that are refused whatever the rate
}

// A client sends as fast as its search allows, on a simulated clock.
type client struct {
	limiter
	timeline
	search *adapt.Rate
	bucket pace.Bucket
	random *rand.Rand
	turn   int // tells the wait for a permit from those that a change of rate has outdated

	level           float64 // of the server's count
	last            time.Duration
	served, refused float64
}

func newClient(seed int, ceiling float64) *client {
	r := pace.Per(int64(ceiling*1000), 1000*second)
	return &client{search: adapt.NewRate(r, minute), bucket: pace.NewBucket(r, 1), random: rand.New(rand.NewPCG(uint64(seed), 0))}
}

// run lets l hold for d. It returns the share of its limit that was used, and of requests that were refused.
func (c *client) run(l limiter, d time.Duration) (used, refused float64) {
	c.limiter, c.served, c.refused = l, 0, 0
	end := c.now + d
	c.await()
	for c.after(d, func() {}); c.now < end; {
		c.step()
	}
	return c.served / (l.limit * d.Seconds()), c.refused / (c.served + c.refused)
}

func (c *client) await() {
	c.turn++
	turn := c.turn
	c.after(max(c.bucket.Due(1)-c.now, 0), func() {
		if turn == c.turn {
			c.bucket.Take(c.now, 1)
			c.send()
			c.await()
		}
	})
}

func (c *client) send() {
	d := c.search.Depart(c.now, true)
	c.after(time.Duration(c.random.Float64()*float64(c.jitter)), func() {
		admitted := c.admit()
		took := c.latency
		if admitted {
			took += c.work
		}
		c.after(took, func() {
			if admitted && c.search.Served(d) {
				c.bucket.SetRate(c.now, c.search.Pace())
				c.await()
			} else if !admitted && c.search.Refused(d) {
				c.bucket.SetRate(c.now, c.search.Pace())
				c.bucket.Hold(c.now, 0)
				c.await()
			}
		})
	})
}

func (c *client) admit() bool {
	level, room := max(c.level-c.limit*(c.now-c.last).Seconds(), 0), c.burst
	if c.window > 0 {
		if level, room = c.level, c.limit*c.window.Seconds()-1; c.now/c.window != c.last/c.window {
			level = 0
		}
	}
	if level > room || c.random.Float64() < c.stray {
		c.refused++
		return false
	}
	c.level, c.last = level+1, c.now
	c.served++
	return true
}
