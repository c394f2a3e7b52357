package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"

	"github.com/drip/drip/pool"
)

const (
	mostAtOnce = 200
	meanWork   = 100 * time.Millisecond
)

// A slotServer works on so many calls at a time, and queues the rest. It keeps its
// own timetable, so a busy machine does not change its capacity.
type slotServer struct {
	slots int
	sigma float64 // of the log-normal time that a call takes

	mu     sync.Mutex
	free   []time.Time // when each slot is next free
	served float64
	took   time.Duration
}

func (s *slotServer) call(ctx context.Context) {
	work := time.Duration(float64(meanWork) * math.Exp(s.sigma*rand.NormFloat64()-s.sigma*s.sigma/2))
	s.mu.Lock()
	now, first := time.Now(), 0
	for i, at := range s.free {
		if at.Before(s.free[first]) {
			first = i
		}
	}
	took := max(s.free[first].Sub(now), 0) + work
	s.free[first] = now.Add(took)
	s.mu.Unlock()

	select {
	case <-time.After(took):
		s.mu.Lock()
		s.served, s.took = s.served+1, s.took+took
		s.mu.Unlock()
	case <-ctx.Done():
	}
}

// watch waits for d, and returns the share of the capacity that was used, and the latency over the unloaded one.
func (s *slotServer) watch(d time.Duration) (used, latency float64) {
	s.mu.Lock()
	s.served, s.took = 0, 0
	s.mu.Unlock()
	time.Sleep(d)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.served * float64(meanWork) / float64(d) / float64(s.slots), float64(s.took) / max(s.served, 1) / float64(meanWork)
}

// A workerSearch keeps s as busy as it sees fit until ctx ends, and returns its limit at that time.
type workerSearch func(ctx context.Context, s *slotServer) int

func dripWorkers(adapt bool) workerSearch {
	return func(ctx context.Context, s *slotServer) int {
		p := must(pool.New(func(context.Context, int) error {
			s.call(ctx)
			return nil
		}, pool.Config[int]{Workers: mostAtOnce, AdaptWorkers: adapt}))
		limit := mostAtOnce
		for ctx.Err() == nil {
			limit = p.Stats().Workers
			check(p.Submit(background, 0))
		}
		must(p.Stop(background))
		return limit
	}
}

// failsafeWorkers uses the limiter's defaults, which start at 20 and allow 200.
func failsafeWorkers(ctx context.Context, s *slotServer) int {
	limiter := adaptivelimiter.NewWithDefaults[int]()
	var wg sync.WaitGroup
	defer wg.Wait()
	for ctx.Err() == nil {
		if permit, err := limiter.AcquirePermit(ctx); err == nil {
			wg.Go(func() {
				s.call(ctx)
				permit.Record()
			})
		}
	}
	return limiter.Limit()
}

// adaptWorkers runs every search against every server, side by side.
func adaptWorkers() table {
	searches := []struct {
		name string
		run  workerSearch
	}{{"drip, `AdaptWorkers`", dripWorkers(true)}, {"failsafe-go", failsafeWorkers}, {"200 workers", dripWorkers(false)}}
	servers := []struct {
		slots int
		sigma float64
	}{{8, 0.1}, {50, 0.1}, {50, 1}}

	rows := make([]string, len(servers)*len(searches))
	var wg sync.WaitGroup
	for i := range rows {
		wg.Go(func() {
			server, search := servers[i/len(searches)], searches[i%len(searches)]
			s := &slotServer{slots: server.slots, sigma: server.sigma, free: make([]time.Time, server.slots)}
			ctx, stop := context.WithCancel(background)
			limit := make(chan int)
			go func() { limit <- search.run(ctx, s) }()
			time.Sleep(scaled(30 * time.Second))
			used, latency := s.watch(scaled(time.Minute))
			stop()
			rows[i] = fmt.Sprintf("%s | %d | %v | %d | %.1f%% | %.1f×", search.name, s.slots, s.sigma, <-limit, 100*used, latency)
		})
	}
	wg.Wait()
	return append(table{"client | server's slots | σ | limit at the end | capacity used | latency"}, rows...)
}
