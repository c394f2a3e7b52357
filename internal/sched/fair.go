package sched

import (
	"math"

	"github.com/drip/drip/internal/order"
)

// A virtualClock shares something that is short by weighted fair queueing, in its
// self-clocked form (Golestani, 1994). Whoever asks gets a tag: the virtual time at
// which it would finish, if it were served from now on at the speed of its weight. The
// lowest tag is served first, and the clock moves to that tag. So a flow that is idle
// saves nothing up, and one that waits is overtaken by only so much.
//
// Priority comes before any tag.
type virtualClock struct {
	now    float64
	issued int64
}

// A tag is one flow's claim to be served once. The zero tag is none.
type tag struct {
	start, finish float64
	seq           int64 // breaks ties in order of arrival
}

// stamp issues t if it is none, and returns its place in line. length is the cost over
// the weight. It may change while the flow waits, and the start stays.
func (c *virtualClock) stamp(t *tag, priority int, length float64) order.Key {
	if t.seq == 0 {
		c.issued++
		t.start, t.seq = c.now, c.issued
	}
	t.finish = t.start + length
	// The bits of floats that are not negative are in the order of their values.
	return order.Key{Rank: priority, At: int64(math.Float64bits(t.finish)), Seq: t.seq}
}

// serve records that t's service has begun. Those who ask from now on come after it.
func (c *virtualClock) serve(t *tag) {
	if t.finish > c.now {
		c.now = t.finish
	}
}

// A bias is how far a flow's estimates of its cost have been off lately. Tags are scaled
// by it, so that a cautious key gets no less than an exact one.
type bias struct{ estimated, used float64 }

func (b *bias) learn(estimated, used int) {
	const fade = 0.875
	b.estimated, b.used = fade*b.estimated+float64(estimated), fade*b.used+float64(used)
}

func (b *bias) correct(estimate int) float64 {
	if b.estimated == 0 {
		return float64(estimate)
	}
	return max(float64(estimate)*b.used/b.estimated, 1)
}
