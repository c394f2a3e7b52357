package adapt_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drip/drip/internal/adapt"
	"github.com/drip/drip/internal/pace"
)

var limiters = map[string]limiter{
	"2/s":                        {limit: 2, burst: 5},
	"2/s, no burst":              {limit: 2, jitter: 2 * ms},
	"2/s, far away":              {limit: 2, burst: 5, latency: 200 * ms, jitter: 20 * ms},
	"2/s, in windows":            {limit: 2, window: second},
	"2/s, in long windows":       {limit: 2, window: 10 * second},
	"20/s, no burst":             {limit: 20, jitter: ms / 2},
	"20/s, a large burst":        {limit: 20, burst: 100},
	"20/s, refusals are quicker": {limit: 20, burst: 5, work: second},
	"200/s, far away":            {limit: 200, burst: 5, latency: 50 * ms},
	"200/s, far away, no burst":  {limit: 200, latency: 20 * ms},
	"2,000/s":                    {limit: 2000, burst: 5, jitter: ms},
	"2,000/s, no burst":          {limit: 2000},
	"2,000/s, a large burst":     {limit: 2000, burst: 2000, latency: 2 * ms},
}

// timeFor returns how long l takes to admit n requests. A search learns by the request, not by the second.
func (l limiter) timeFor(n float64) time.Duration {
	return time.Duration(n / l.limit * float64(second))
}

func TestRateFindsALimitAndFollowsItDownAndUp(t *testing.T) {
	for name, l := range limiters {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			half := l
			half.limit /= 2
			for seed, tooHigh := range []float64{10, 5} {
				c := newClient(seed, l.limit*tooHigh)
				for _, l := range []limiter{l, half, l} {
					c.run(l, l.timeFor(2000))
					used, refused := c.run(l, l.timeFor(1000))
					assert.GreaterOrEqual(t, used, 0.95, "at %v/s", l.limit)
					assert.Less(t, refused, 0.02, "at %v/s", l.limit)
				}
			}
		})
	}
}

func TestFindingASlowLimitCostsAFewRefusals(t *testing.T) {
	for _, burst := range []float64{1, 5, 10} {
		used, refused := newClient(0, 20).run(limiter{limit: 2, burst: burst}, 3*minute)
		assert.GreaterOrEqual(t, used, 0.95)
		assert.Less(t, refused, 0.02)
	}
}

func TestTheEndOfAWindowIsNotTakenForALowLimit(t *testing.T) {
	for _, l := range []limiter{{limit: 200, window: second}, {limit: 10, window: minute}} {
		c := newClient(0, 10*l.limit)
		c.run(l, 10*l.window)
		used, refused := c.run(l, 30*l.window)
		assert.Greater(t, used, 0.9)
		assert.Less(t, refused, 0.02)
	}
}

func TestStrayRefusalsDoNotDragTheRateDown(t *testing.T) {
	for stray, least := range map[float64]float64{0.003: 0.95, 0.01: 0.7} {
		used, _ := newClient(0, 1000).run(limiter{limit: 100, burst: 5, stray: stray}, 3*minute)
		assert.Greater(t, used, least)
	}
}

func TestAServerThatRefusesAtRandomIsUsedNearTheCeiling(t *testing.T) {
	for stray, least := range map[float64]float64{0.02: 0.75, 0.05: 0.75, 0.1: 0.6} {
		for seed := range 6 {
			l := limiter{limit: 100, burst: 1e9, stray: stray, latency: time.Duration(seed) * 40 * ms}
			used, _ := newClient(seed, 100).run(l, 3*minute)
			assert.Greater(t, used, least, "%+v", l)
		}
	}
}

func TestALimitIsFoundAmongStraysAndKeptToWhenTheyEnd(t *testing.T) {
	for seed := range 4 {
		c, l := newClient(seed, 1000), limiter{limit: 100, burst: 5, stray: 0.05}
		c.run(l, minute)
		used, refused := c.run(l, 2*minute)
		assert.Greater(t, used, 0.85)
		assert.Less(t, refused, 0.12)

		l.stray = 0
		c.run(l, minute)
		used, refused = c.run(l, minute)
		assert.Greater(t, used, 0.99)
		assert.Less(t, refused, 0.01)
	}
}

func TestAnOutageAmongStraysStillStopsIt(t *testing.T) {
	c := newClient(0, 100)
	c.run(limiter{limit: 100, burst: 1e9, stray: 0.05}, minute)
	c.run(limiter{burst: -1}, 10*minute)
	assert.Less(t, c.refused, 40.0)
}

func TestACeilingAThousandTimesTooHighCostsFewRefusals(t *testing.T) {
	c, l := newClient(0, 2000), limiter{limit: 2, burst: 5}
	used, _ := c.run(l, 5*minute)
	assert.Greater(t, used, 0.95)
	assert.LessOrEqual(t, c.refused, 20.0)
}

func TestALearnedRateComesBackAfterAnOutage(t *testing.T) {
	c, l := newClient(0, 200), limiter{limit: 20, burst: 5}
	c.run(l, minute)
	c.run(limiter{burst: -1}, time.Hour)
	assert.Equal(t, pace.Per(24*60, 24*time.Hour), c.search.Pace(), "one a minute")
	c.run(l, minute+10*second)
	used, _ := c.run(l, 30*second)
	assert.Greater(t, used, 0.95)
}

func TestOneRefusalAfterAnIdleSpellAtMostHalvesTheRate(t *testing.T) {
	s := adapt.NewRate(pace.Per(490, second), minute)
	s.Refused(s.Depart(0, true))
	s.Served(s.Depart(second, false))
	s.Refused(s.Depart(time.Hour, false))
	assert.InEpsilon(t, 5, s.Pace().PerSecond(), 0.001)
}
