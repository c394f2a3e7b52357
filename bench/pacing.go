package main

import (
	"slices"
	"sync/atomic"
	"time"

	juju "github.com/juju/ratelimit"
	uber "go.uber.org/ratelimit"
	"golang.org/x/time/rate"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// A pacer is anything that runs jobs at a rate: a pool, or a limiter and its one caller.
type pacer struct {
	name string
	at   func(perSecond int) opener
}

func inline(limiter func(perSecond int) (wait func())) func(int) opener {
	return func(perSecond int) opener {
		return func(job func()) (submit, finish func()) {
			wait := limiter(perSecond)
			return func() {
				wait()
				job()
			}, func() {}
		}
	}
}

var dripPacers = []pacer{
	{"drip's leaky pool", func(n int) opener { return dripPool(background, pool.LeakyBucket(ticker.Per(n, time.Second))) }},
	{"drip's token pool, burst 1", func(n int) opener { return dripPool(background, pool.TokenBucket(ticker.Per(n, time.Second), 1)) }},
	{"drip's Meter, burst 1", inline(func(n int) func() {
		m := must(ticker.NewMeter(ticker.Per(n, time.Second), 1))
		return func() { check(m.Wait(background)) }
	})},
}

func peerPacers(label string, burst func(perSecond int) int) []pacer {
	return []pacer{
		{"x/time/rate, " + label, inline(func(n int) func() {
			l := rate.NewLimiter(rate.Limit(n), burst(n))
			return func() { check(l.Wait(background)) }
		})},
		{"uber-go/ratelimit, " + label, inline(func(n int) func() {
			l := uber.New(n, uber.WithSlack(burst(n)-1))
			return func() { l.Take() }
		})},
		{"juju/ratelimit, " + label, inline(func(n int) func() {
			b := juju.NewBucketWithRate(float64(n), int64(burst(n)))
			return func() { b.Wait(1) }
		})},
	}
}

func one(int) int { return 1 }

// starts lets a pacer go idle, then offers it up to n jobs for up to d, and
// returns when each started, counted from the first offer.
func starts(open opener, n int, d time.Duration) []time.Duration {
	var (
		times   = make([]time.Duration, n+1)
		started atomic.Int64
		over    atomic.Bool
		epoch   = time.Now()
	)
	submit, finish := open(func() { times[started.Add(1)-1] = time.Since(epoch) })
	submit()
	time.Sleep(30 * time.Millisecond)
	defer time.AfterFunc(d, func() { over.Store(true) }).Stop()
	begin := time.Since(epoch)
	for i := 0; i < n && !over.Load(); i++ {
		submit()
	}
	finish()
	times = times[1:started.Load()]
	slices.Sort(times)
	for i := range times {
		times[i] -= begin
	}
	return times
}

func delivered() table {
	const idleRate = 100_000
	pacers := slices.Concat(dripPacers, peerPacers("burst 1", one), peerPacers("burst of 5 ms", func(n int) int { return n / 200 }))
	rates, d := []int{1_000, 10_000, 100_000, 1_000_000}, scaled(time.Second)
	var runs []func() float64
	for _, p := range pacers {
		for _, perSecond := range rates {
			runs = append(runs, func() float64 {
				times := starts(p.at(perSecond), int(float64(perSecond)*d.Seconds())+2, d)
				return 100 * float64(len(times)-1) / times[len(times)-1].Seconds() / float64(perSecond)
			})
		}
		sample := func() []time.Duration { return starts(p.at(idleRate), 5000, d) }
		runs = append(runs, func() (lead float64) {
			for i, at := range sample() {
				lead = max(lead, float64(i+1)-idleRate*at.Seconds())
			}
			return lead
		}, func() float64 { return ratetest.Burst(sample(), idleRate) })
	}

	t := table{"limiter | 1,000/s | 10,000/s | 100,000/s | 1,000,000/s | ahead after idling | largest clump"}
	for i, r := range slices.Collect(slices.Chunk(interleave(3, runs...), len(rates)+2)) {
		t.row("%s | %.1f%% | %.1f%% | %.1f%% | %.1f%% | %.0f | %.0f", pacers[i].name, r[0], r[1], r[2], r[3], max(r[4], 1), r[5])
	}
	return t
}

func lateness() table {
	const gap, stall = 10 * time.Millisecond, 4 * time.Millisecond
	pacers := slices.Concat(dripPacers, peerPacers("burst 1", one))
	micros := make([][]float64, len(pacers))
	for range 10 {
		for i, p := range pacers {
			var due time.Duration
			for _, at := range starts(p.at(100), scaled(100)+1, time.Minute) {
				late := max(at-due, 0)
				if micros[i] = append(micros[i], float64(late.Microseconds())); late == 0 || late > stall {
					due = at // a stall shifts the schedule, and is counted once
				}
				due += gap
			}
		}
	}
	t := table{"µs late at 100/s | p50 | p99"}
	for i, p := range pacers {
		t.row("%s | %.0f | %.0f", p.name, percentile(micros[i], 50), percentile(micros[i], 99))
	}
	return t
}
