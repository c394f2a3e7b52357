package stress

import (
	"time"

	"github.com/drip/drip/internal/ratetest"
)

// A ceiling holds a count to a rate and a burst, over every span between two looks at it.
type ceiling struct {
	perSecond, burst float64
	lowest           float64 // the least by which the count has ever been ahead of the rate
}

// allows reads the count, which began at the given time, and reports whether it has kept to c.
func (c *ceiling) allows(began time.Time, count func() int64) bool {
	before := time.Since(began)
	n := float64(count())
	ok := n-c.lowest <= c.burst+c.perSecond*(time.Since(began)+ratetest.Tolerance).Seconds()
	c.lowest = min(c.lowest, n-c.perSecond*before.Seconds())
	return ok
}
