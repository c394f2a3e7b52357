package httplimit_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/ticker"
)

// A server is a bucket of six that names no wait, as nginx is with burst=5.
type server struct {
	limit   float64
	latency time.Duration
	strict  bool // a bucket of one, as nginx is with no burst

	mu              sync.Mutex
	tokens          float64
	last            time.Time
	served, refused float64
}

func (s *server) answer(int, *http.Request) *http.Response {
	defer time.Sleep(s.latency)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens, s.last = min(6, s.tokens+s.limit*time.Since(s.last).Seconds()), time.Now()
	if s.strict {
		s.tokens = min(s.tokens, 1)
	}
	if s.tokens < 1 {
		s.refused++
		return response(429, "")
	}
	s.tokens--
	s.served++
	return response(200, "")
}

// run sets the limit for d, and returns the share of it that was used and the share of attempts refused.
func (s *server) run(limit float64, d time.Duration) (used, refused float64) {
	s.mu.Lock()
	s.limit, s.served, s.refused = limit, 0, 0
	s.mu.Unlock()
	time.Sleep(d)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.served / (limit * d.Seconds()), s.refused / (s.served + s.refused)
}

// load keeps 32 callers busy until the test ends.
func load(t *testing.T, cfg httplimit.Config, answer func(int, *http.Request) *http.Response) *rig {
	r := newRig(t, cfg, answer)
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	for range 32 {
		wg.Go(func() {
			for req := httptest.NewRequestWithContext(ctx, http.MethodGet, site, http.NoBody); ctx.Err() == nil; {
				_, _ = r.do(req) // the server keeps the score
			}
		})
	}
	t.Cleanup(func() {
		cancel()
		wg.Wait()
	})
	return r
}

func TestToldTheLimitItUsesAllOfItWithNoneRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{limit: 200}
		load(t, httplimit.Config{Rate: perSecond(200)}, s.answer)
		used, refused := s.run(200, 10*time.Second)
		assert.InDelta(t, 1, used, 0.001)
		assert.Zero(t, refused)
	})
}

func TestAdaptiveFindsTheLimit(t *testing.T) {
	for _, tt := range []struct {
		limit   int
		latency time.Duration
		span    time.Duration // a slow limit needs longer for its first few refusals to be 1%
	}{
		{2, 0, 10 * time.Minute},
		{20, 0, 40 * time.Second},
		{200, 0, 30 * time.Second},
		{200, 50 * time.Millisecond, time.Minute},
		{2000, 0, 5 * time.Second},
	} {
		for _, tooHigh := range []int{5, 10} {
			t.Run(fmt.Sprintf("%v x%d", tt, tooHigh), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := &server{limit: float64(tt.limit), latency: tt.latency}
					r := load(t, httplimit.Config{Rate: perSecond(tt.limit * tooHigh), Adaptive: true}, s.answer)
					used, refused := s.run(float64(tt.limit), tt.span)
					assert.Greater(t, used, 0.98)
					assert.LessOrEqual(t, refused, 0.01)
					assert.InEpsilon(t, tt.limit, r.Rate("a.test").PerSecond(), 0.1)
				})
			})
		}
	}
}

func TestAdaptiveFollowsASlowLimitAndOneWithNoBurst(t *testing.T) {
	for _, tt := range []struct {
		limit  float64
		strict bool
	}{{2, false}, {2, true}, {2000, true}} {
		t.Run(fmt.Sprint(tt), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &server{limit: tt.limit, strict: tt.strict}
				load(t, httplimit.Config{Rate: perSecond(10 * int(tt.limit)), Adaptive: true}, s.answer)
				for _, limit := range []float64{tt.limit, tt.limit / 2, tt.limit} {
					thousand := time.Duration(1000 / limit * float64(time.Second))
					_, refused := s.run(limit, thousand)
					assert.Less(t, refused, 0.02)
					used, refused := s.run(limit, thousand)
					assert.Greater(t, used, 0.95)
					assert.Less(t, refused, 0.01)
				}
			})
		})
	}
}

// While connections are being made, refusals can come back with many requests still unanswered.
func TestASlowStartDoesNotLeaveItFarUnderTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{limit: 200}
		load(t, httplimit.Config{Rate: perSecond(2000), Adaptive: true}, func(n int, req *http.Request) *http.Response {
			switch {
			case n == 1:
				time.Sleep(14 * time.Millisecond)
				return response(429, "")
			case n < 30:
				time.Sleep(100 * time.Millisecond)
				return response(200, "")
			case n == 30:
				return response(429, "")
			}
			return s.answer(n, req)
		})
		s.run(200, 2*time.Second)
		used, _ := s.run(200, 2*time.Second)
		assert.Greater(t, used, 0.95)
	})
}

func TestAdaptiveFollowsALimitDownAndUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{limit: 200}
		r := load(t, httplimit.Config{Rate: perSecond(1000), Adaptive: true}, s.answer)
		for _, limit := range []float64{200, 100, 200} {
			_, refused := s.run(limit, 10*time.Second)
			assert.Less(t, refused, 0.015)
			used, refused := s.run(limit, 10*time.Second)
			assert.Greater(t, used, 0.99)
			assert.Less(t, refused, 0.005)
			assert.InEpsilon(t, limit, r.Rate("a.test").PerSecond(), 0.1)
		}
	})
}

func TestAdaptiveNeverPassesTheCeilingAndFollowsItsChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{limit: 20}
		r := load(t, httplimit.Config{Rate: perSecond(100), Adaptive: true}, s.answer)
		s.run(20, 10*time.Second)
		require.NoError(t, r.SetRate(perSecond(90)))
		assert.InEpsilon(t, 20, r.Rate("a.test").PerSecond(), 0.1, "what it has found stays")

		s.run(1000, time.Minute)
		assert.Equal(t, perSecond(90), r.Rate("a.test"))
		require.NoError(t, ratetest.Check(r.Times(), 100, 1))
		for _, ceiling := range []int{10, 300} {
			require.NoError(t, r.SetRate(perSecond(ceiling)))
			used, _ := s.run(1000, 10*time.Second)
			assert.InDelta(t, ceiling, 1000*used, 0.2)
		}
		assert.ErrorIs(t, r.SetRate(ticker.Unlimited()), ticker.ErrInvalid)
	})
}

func TestAWaveOfRefusalsSlowsItOnce(t *testing.T) {
	after := func(refusals int) (rate ticker.Rate) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, httplimit.Config{Rate: perSecond(1000), Adaptive: true, MaxAttempts: 1}, func(n int, _ *http.Request) *http.Response {
				time.Sleep(time.Second)
				if n > 48 && n <= 48+refusals {
					return response(429, "")
				}
				return response(200, "")
			})
			r.getTogether(100, site)
			rate = r.Rate("a.test")
		})
		return rate
	}
	assert.Equal(t, perSecond(1000), after(0))
	assert.Equal(t, perSecond(505), after(1))
	assert.Equal(t, perSecond(505), after(50))
}

func TestAdaptiveStopsFallingAtOneInMaxWaitAndComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{limit: 100}
		r := load(t, httplimit.Config{Rate: perSecond(100), Adaptive: true, MaxWait: 10 * time.Second}, s.answer)
		s.run(0, time.Hour)
		assert.Equal(t, ticker.Per(1, 10*time.Second), r.Rate("a.test"))
		s.run(1000, 70*time.Second)
		assert.Equal(t, perSecond(100), r.Rate("a.test"))
	})
}

func TestCallersWhoCannotWaitStillMakeItProbeUpward(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: perSecond(10), Adaptive: true, MaxAttempts: 1}, first(429, ""))
		for range 100 {
			_, _ = r.do(httptest.NewRequestWithContext(within(t, time.Microsecond), http.MethodGet, site, nil)) // many are turned away
			time.Sleep(time.Second)
		}
		assert.Greater(t, r.Rate("a.test").PerSecond(), 1.0)
	})
}

func TestALearnedRateOutlastsAPauseButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, httplimit.Config{Rate: perSecond(490), Adaptive: true, MaxAttempts: 1}, first(429, ""))
		for range 10 { // successes that never had to wait prove nothing about a higher rate
			r.get(site)
			time.Sleep(9 * time.Minute)
			assert.InEpsilon(t, 10, r.Rate("a.test").PerSecond(), 0.01)
		}
		time.Sleep(2 * time.Minute)
		assert.Equal(t, perSecond(490), r.Rate("a.test"))
	})
}
