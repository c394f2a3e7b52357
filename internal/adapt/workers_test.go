package adapt_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/internal/adapt"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	ms      = time.Millisecond
	second  = time.Second
	minute  = time.Minute
	seeds   = 2
	workers = 200
)

// eachFlow runs test once for each seed, on a new flow.
func eachFlow(t *testing.T, name string, test func(*testing.T, *flow)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		for seed := range seeds {
			test(t, newFlow(seed, workers))
		}
	})
}

func assertFullAndTight(t *testing.T, s score) {
	t.Helper()
	assert.GreaterOrEqual(t, s.used, 0.95, "capacity used")
	assert.LessOrEqual(t, s.latency, 3.0, "latency")
}

func TestWorkersFillAServerWithoutALongQueue(t *testing.T) {
	for name, w := range map[string]world{
		"8 slots":                  {work: 100 * ms, sigma: 0.1, slots: 8},
		"50 slots":                 {work: 500 * ms, sigma: 0.1, slots: 50},
		"50 slots, very variable":  {work: 200 * ms, sigma: 1, slots: 50},
		"8 slots, very variable":   {work: 50 * ms, sigma: 1, slots: 8},
		"8 slots, no variation":    {work: 100 * ms, slots: 8},
		"one slot":                 {work: 20 * ms, sigma: 0.5, slots: 1},
		"150 slots":                {work: second, sigma: 0.5, slots: 150},
		"far away":                 {work: 40 * ms, sigma: 1, slots: 4, network: 200 * ms},
		"half of the calls fail":   {work: 100 * ms, sigma: 0.3, slots: 8, fail: 0.5},
		"only 60 callers":          {work: 100 * ms, sigma: 0.3, slots: 8, callers: 60},
		"little to do":             {work: 100 * ms, sigma: 1, slots: 50, demand: 200},
		"half are cache hits":      {work: 100 * ms, sigma: 1, slots: 8, cached: 0.5, network: 5 * ms},
		"90% are cache hits":       {work: 100 * ms, sigma: 0.3, slots: 8, cached: 0.9},
		"cache hits, far away":     {work: 100 * ms, sigma: 0.1, slots: 8, cached: 0.9, network: 50 * ms},
		"cache hits, no variation": {work: 100 * ms, slots: 8, cached: 0.9, network: 5 * ms},
	} {
		eachFlow(t, name, func(t *testing.T, l *flow) {
			l.run(w, 30*second)
			assertFullAndTight(t, l.run(w, 2*minute))
		})
	}
}

func TestWorkersFollowAServerThatChanges(t *testing.T) {
	server := func(slots int, work time.Duration, sigma float64) world {
		return world{work: work, sigma: sigma, slots: slots}
	}
	for name, worlds := range map[string][]world{
		"capacity":                {server(50, 500*ms, 0.1), server(10, 500*ms, 0.1), server(50, 500*ms, 0.1)},
		"capacity, very variable": {server(40, 300*ms, 1), server(20, 300*ms, 1), server(40, 300*ms, 1)},
		"speed":                   {server(20, 200*ms, 0.3), server(20, second, 0.3), server(20, 200*ms, 0.3)},
	} {
		eachFlow(t, name, func(t *testing.T, l *flow) {
			for _, w := range worlds {
				l.run(w, minute)
				assertFullAndTight(t, l.run(w, 2*minute))
			}
		})
	}
}

func TestWorkersStayWideForAServerWithNoLimit(t *testing.T) {
	for name, w := range map[string]world{
		"slow":                 {work: 10 * second, sigma: 0.1},
		"very variable":        {work: 5 * second, sigma: 1},
		"wildly variable":      {work: 3 * second, sigma: 2},
		"a few take very long": {work: 2 * second, sigma: 0.1, rare: 0.01},
		"a few hang":           {work: 3 * second, sigma: 0.3, hang: 0.05, timeout: minute},
		"its speed wanders":    {work: 4 * second, sigma: 0.3, swing: 1.5},
	} {
		eachFlow(t, name, func(t *testing.T, l *flow) {
			s := l.run(w, 15*minute)
			assert.GreaterOrEqual(t, s.least, workers*3/4)
			assert.Greater(t, s.used, 0.93)
		})
	}
}

func TestQuickCallsThatQueueBehindLongOnesAreNotTakenForCacheHits(t *testing.T) {
	eachFlow(t, "3% take 100 times as long", func(t *testing.T, l *flow) {
		w := world{work: 20 * ms, sigma: 0.1, slots: 8, rare: 0.03}
		l.run(w, 30*second)
		s := l.run(w, 5*minute)
		assert.Greater(t, s.used, 0.9)
		assert.Less(t, s.latency, 2.0)
	})
}

func TestWorkersWidenAgainWhenCacheMissesNoLongerQueue(t *testing.T) {
	for name, then := range map[string]world{
		"there are none": {work: second, sigma: 0.1},
		"they have room": {work: 2 * second, sigma: 0.1, cached: 0.9, network: 50 * ms},
	} {
		eachFlow(t, name, func(t *testing.T, l *flow) {
			l.run(world{work: 2 * second, sigma: 0.1, slots: 8, cached: 0.9, network: 50 * ms}, 10*minute)
			require.Less(t, l.search.Settled(), 30)
			assert.True(t, l.search.Learned())
			l.run(then, 3*minute)
			assert.Equal(t, workers, l.search.Settled())
		})
	}
}

func TestAFlowWithLittleToDoStaysReadyForABurst(t *testing.T) {
	eachFlow(t, "one or two at once", func(t *testing.T, l *flow) {
		for range 30 {
			l.run(world{work: 100 * ms, sigma: 1, demand: 10}, 10*second)
			require.Equal(t, workers, l.search.Limit())
		}
	})
}

func TestSlowerWorkIsNotTakenForOverload(t *testing.T) {
	eachFlow(t, "five times", func(t *testing.T, l *flow) {
		l.run(world{work: second, sigma: 0.5}, minute)
		slower := world{work: 5 * second, sigma: 0.5}
		assert.GreaterOrEqual(t, l.run(slower, 2*minute).least, workers*3/4)
		s := l.run(slower, 5*minute)
		assert.Equal(t, workers, s.least)
		assert.Greater(t, s.used, 0.95)
	})
}

func TestWorkersRescueAServerWhoseCallsTimeOut(t *testing.T) {
	for name, tt := range map[string]struct {
		world // each can do 40/s
		used  float64
	}{
		"it queues calls, abandoned ones too": {world{work: 100 * ms, sigma: 0.3, slots: 4, timeout: second}, 0.95},
		"it shares its time among calls":      {world{work: 200 * ms, sigma: 0.1, slots: 8, crowded: 1, timeout: 2 * second}, 0.95},
		// The short queue that keeps other servers full costs this one a fifth of its work.
		"it does less the more it is given": {world{work: 200 * ms, sigma: 0.1, slots: 8, crowded: 2, timeout: 2 * second}, 0.75},
	} {
		eachFlow(t, name, func(t *testing.T, l *flow) {
			require.Less(t, l.run(tt.world, 5*second).used, 0.5, "it starts out swamped")
			l.run(tt.world, 2*minute)
			s := l.run(tt.world, 2*minute)
			assert.GreaterOrEqual(t, s.used, tt.used)
			assert.LessOrEqual(t, s.latency, 3.0)
		})
	}
}

func TestWorkersWidenAgainAfterAnOutage(t *testing.T) {
	eachFlow(t, "every call hangs", func(t *testing.T, l *flow) {
		l.run(world{hang: 1, timeout: second}, 2*minute)
		assert.LessOrEqual(t, l.search.Settled(), 4)
		l.run(world{work: second, sigma: 0.1}, 2*minute)
		assert.Equal(t, workers, l.search.Settled())
	})
}

func TestAttemptsThatTakeNoTimeLeaveWorkersAtTheCeiling(t *testing.T) {
	for _, ceiling := range []int{1, 2, workers, math.MaxInt} {
		w := adapt.NewWorkers(ceiling)
		for range 10_000 {
			w.Served(w.Start(0, 1), 0)
			require.Positive(t, w.Limit())
		}
		assert.Equal(t, ceiling, w.Settled())
	}
}

func TestWorkersKeepWhatTheyLearnedWhenTheCeilingMoves(t *testing.T) {
	l := newFlow(0, 100)
	l.search.SetCeiling(workers)
	assert.Equal(t, workers, l.search.Limit(), "with nothing learned it follows the ceiling")
	assert.False(t, l.search.Learned())

	l.run(world{work: 100 * ms, sigma: 0.1, slots: 8}, minute)
	found := l.search.Settled()
	l.search.SetCeiling(1000)
	assert.Equal(t, found, l.search.Settled())
	assert.True(t, l.search.Learned())

	l.search.SetCeiling(3)
	assert.Equal(t, 3, l.search.Limit())
	assert.Equal(t, 3, l.run(l.world, minute).most)
}
