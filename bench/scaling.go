package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// A path is one thing that a pool does to n jobs, keys, waiters or batches.
type path struct {
	name    string
	n       int
	prepare func(r *rig) (work func())
}

// A waiter is a goroutine with a stack, so there are fewer of them.
const someJobs, someWaiters = 5_000, 1_000

var paths = []path{
	{"submit jobs of ten priorities", someJobs, func(r *rig) func() {
		r.cfg.Priority = func(i int) int { return i % 10 }
		return r.open().fill
	}},
	{"submit and run jobs, each of its own priority", someJobs, func(r *rig) func() {
		r.cfg.Priority = scatter
		return steps(r.open().fill, r.drain)
	}},
	{"submit and run jobs, each with its own key", someJobs, func(r *rig) func() {
		return steps(r.keyed().open().fill, r.drain)
	}},
	{"submit and run jobs of one ordered key", someJobs, func(r *rig) func() {
		r.cfg.Keys = pool.Keys[int]{Of: sameName, Ordered: true}
		return steps(r.open().fill, r.drain)
	}},
	{"submit and run batches of ten", someJobs, func(r *rig) func() {
		r.batch.MaxSize = 10
		return steps(r.open().fill, r.drain)
	}},
	{"submit delayed jobs", someJobs, func(r *rig) func() { return r.open().fillDelayed }},
	{"run keys that share a quota", someJobs, func(r *rig) func() {
		meter := must(ticker.NewMeter(ticker.Per(tooFast, time.Second), fastBurst))
		r.cfg.Quotas = []pool.Quota[int]{{Limiter: meter, Cost: func(i int) int { return 1 + i%10 }}}
		r.keyed().open().fill()
		return r.drain
	}},
	{"run keys that each have a quota", someJobs, func(r *rig) func() {
		quotas := must(ticker.NewKeyed(func(string) (ticker.Rate, int) { return ticker.Per(1, time.Second), 1 }))
		r.cfg.Quotas = []pool.Quota[int]{{For: quotas.For}}
		r.keyed().open().fill()
		return r.drain
	}},
	{"run keys that share a cap", someJobs, func(r *rig) func() {
		r.cfg.Caps = []pool.Cap[int]{{Slots: must(ticker.NewSlots(func(string) int { return 2 }))}}
		r.keyed().open().fill()
		return r.drain
	}},
	{"run keys that each have a cap", someJobs, func(r *rig) func() {
		r.cfg.Caps = []pool.Cap[int]{{Slots: must(ticker.NewSlots(func(string) int { return 1 })), PerKey: true}}
		r.keyed().open().fill()
		return r.drain
	}},
	{"submit jobs of rising priority to a batch that waits for a quota", someJobs, func(r *rig) func() {
		r.cfg.Priority, r.batch.MaxSize = func(i int) int { return i }, r.n
		r.spentQuota().open().p.Resume()
		return r.fill
	}},
	{"call Do many times at once, from one handler", someJobs, func(r *rig) func() {
		inner := newRig(r.n).open()
		r.handle = func(ctx context.Context) error {
			inner.spawn(func(_ context.Context, i int) error { return inner.p.Do(ctx, i) })
			inner.await(func(s pool.Stats) int64 { return s.Accepted })
			inner.drain()
			inner.stop()
			return nil
		}
		r.open().p.Resume()
		return func() { check(r.p.Do(background, 0)) }
	}},
	{"block submitters, and let them in", someWaiters, func(r *rig) func() {
		r.cfg.Capacity = 1
		return steps(r.open().block, r.drain)
	}},
	{"block submitters, each with its own key and priority", someWaiters, func(r *rig) func() {
		r.cfg.Capacity, r.cfg.Priority = 1, scatter
		return steps(r.keyed().open().block, r.drain)
	}},
	{"block submitters, two to each full key", someWaiters, func(r *rig) func() {
		r.cfg.Keys = pool.Keys[int]{Of: func(i int) string { return r.names[i/3] }, Capacity: 1}
		return steps(r.open().block, r.drain)
	}},
	{"cancel blocked submitters", someWaiters, func(r *rig) func() {
		r.cfg.Capacity = 1
		r.open().block()
		return r.leave
	}},
	{"cancel waiting calls of Do", someWaiters, func(r *rig) func() {
		r.open().call()
		return r.leave
	}},
	{"cancel calls of Do that run as one batch", someWaiters, func(r *rig) func() {
		r.batch.MaxSize = r.n
		r.hang()
		return r.leave
	}},
	{"call Do on another pool, from as many handlers", someWaiters, func(r *rig) func() {
		inner := newRig(r.n).open()
		r.cfg.Workers, r.handle = r.n, func(ctx context.Context) error { return inner.p.Do(ctx, 0) }
		r.open().fill()
		return func() {
			r.p.Resume()
			inner.await(func(s pool.Stats) int64 { return s.Accepted })
			inner.drain()
			inner.stop()
			r.drain()
		}
	}},
	{"hold keys with Throttled", someJobs, func(r *rig) func() {
		r.cfg.MaxAttempts, r.result = 2, pool.Throttled(nil, time.Hour)
		r.keyed().open().fill()
		return r.failAll
	}},
	{"hold one key, once for each job", someJobs, func(r *rig) func() {
		r.cfg.MaxAttempts, r.cfg.Keys.Of, r.result = 1, sameName, pool.Throttled(nil, time.Nanosecond)
		r.open().fill()
		return r.failAll
	}},
	{"open breakers", someJobs, func(r *rig) func() {
		r.cfg.MaxAttempts, r.result = 2, errors.New("down")
		r.cfg.Breaker = pool.Breaker{Failures: 1, Cooldown: time.Hour}
		r.keyed().open().fill()
		return r.failAll
	}},
	{"probe one broken key, once for each job", someWaiters, func(r *rig) func() {
		r.cfg.MaxAttempts = 1
		r.cfg.Breaker, r.result = pool.Breaker{Failures: 1, Cooldown: time.Nanosecond}, errors.New("down")
		r.open().fill()
		return r.failAll
	}},
	{"pause, refresh and resume keys", someJobs, func(r *rig) func() {
		r.keyed().open().fill()
		refresh := func(key string) { check(r.p.RefreshKey(key)) }
		return func() {
			for _, control := range []func(string){r.p.PauseKey, refresh, r.p.ResumeKey} {
				for _, key := range r.names {
					control(key)
				}
			}
		}
	}},
	{"remove every other job", someJobs, func(r *rig) func() {
		r.open().fill()
		return r.removeHalf
	}},
	{"remove delayed jobs, each with its own key", someJobs, func(r *rig) func() {
		r.keyed().open().fillDelayed()
		return r.removeHalf
	}},
	{"submit and expire jobs", someJobs, func(r *rig) func() {
		r.cfg.MaxAge = 20 * time.Millisecond
		return steps(r.open().fill, r.awaitExpiry)
	}},
	{"submit and expire jobs, each with its own key", someJobs, func(r *rig) func() {
		r.cfg.MaxAge = 20 * time.Millisecond
		return steps(r.keyed().open().fill, r.awaitExpiry)
	}},
	{"shed jobs", someJobs, func(r *rig) func() {
		r.cfg.Shed = true
		r.open().fill()
		return r.shedAll
	}},
	{"shed delayed jobs, each with its own key", someJobs, func(r *rig) func() {
		r.cfg.Shed = true
		r.keyed().open().fillDelayed()
		return r.shedAll
	}},
	{"shed jobs from one batch that waits for a quota", someWaiters, func(r *rig) func() {
		r.cfg.Shed, r.batch.MaxSize = true, r.n
		r.spentQuota().open().fill()
		r.p.Resume()
		return func() {
			for i := range r.n {
				check(r.p.TrySubmit(background, i))
				r.await(func(s pool.Stats) int64 { return s.Shed + int64(r.n-i-1) })
			}
		}
	}},
	{"merge one job into each", someJobs, func(r *rig) func() {
		r.cfg.Coalesce = pool.Coalesce[int]{ID: r.name, Merge: func(_, next int) int { return next }}
		r.open().fill()
		return func() {
			r.fill()
			expect("jobs merged", r.p.Stats().Merged, r.n)
		}
	}},
	{"merge calls of Do on one ID, and answer them", someWaiters, func(r *rig) func() {
		r.cfg.Coalesce.ID = sameName
		return steps(r.open().call, r.drain)
	}},
	{"merge calls of Do with a Merge function", someWaiters, func(r *rig) func() {
		r.cfg.Coalesce = pool.Coalesce[int]{ID: sameName, Merge: func(_, next int) int { return next }}
		return steps(r.open().call, r.drain)
	}},
	{"cancel calls of Do on one ID", someWaiters, func(r *rig) func() {
		r.cfg.Coalesce.ID = sameName
		r.open().call()
		return r.leave
	}},
	{"cancel calls of Do on one ID, while it runs", someWaiters, func(r *rig) func() {
		r.cfg.Coalesce.ID = sameName
		r.hang()
		return r.leave
	}},
	{"block submitters of one ID, and merge them", someWaiters, func(r *rig) func() {
		const other = -1 // a job that takes the only room, until they have all come
		r.cfg.Capacity, r.cfg.Coalesce.ID = 1, func(i int) string { return strconv.FormatBool(i == other) }
		check(r.open().p.TrySubmit(background, other))
		return func() {
			r.block()
			r.p.Remove(func(i int) bool { return i == other })
			r.drain()
		}
	}},
	{"stop, and hand back jobs", someJobs, func(r *rig) func() {
		r.open().fill()
		return func() { expect("jobs handed back", int64(len(r.stop())), r.n) }
	}},
	{"stop, with blocked submitters", someWaiters, func(r *rig) func() {
		r.cfg.Capacity = 1
		r.open().block()
		return func() { r.stop() }
	}},
	{"start and stop keys that each wait for a quota", someWaiters, func(r *rig) func() {
		var asked atomic.Int64
		quota := r.spentQuota().cfg.Quotas[0].Limiter
		r.cfg.Quotas = []pool.Quota[int]{{For: func(string) ticker.Limiter {
			asked.Add(1)
			return quota
		}}}
		r.keyed().open().fill()
		return func() {
			r.p.Resume()
			r.await(func(pool.Stats) int64 { return asked.Load() })
			expect("jobs handed back", int64(len(r.stop())), r.n)
		}
	}},
	{"shut down keys whose jobs are not due in time", someJobs, func(r *rig) func() {
		r.cfg.Keys.Ordered = true
		r.keyed().open().fillDelayed()
		return func() {
			ctx, cancel := context.WithTimeout(background, time.Minute)
			defer cancel()
			left, _ := r.p.Shutdown(ctx) // the error says only that some are left
			expect("jobs handed back", int64(len(left)), r.n)
		}
	}},
	{"shut down keys that each have a partial batch", someJobs, func(r *rig) func() {
		r.batch = pool.BatchConfig[int]{MaxSize: 10, MaxWait: time.Hour}
		r.keyed().open().fill()
		return func() {
			must(r.p.Shutdown(background))
			expect("jobs run", r.p.Stats().Succeeded, r.n)
		}
	}},
}

// scaling reports how much more each path costs at ten times the size. It prints them all,
// and its table has those that grow most.
func scaling() table {
	const rounds, shown = 3, 4
	// The collector's work depends on the size of the whole heap, and would hide the pool's.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer slog.SetLogLoggerLevel(slog.SetLogLoggerLevel(slog.LevelError)) // each hold and breaker is a warning
	type growth struct {
		name                string
		n                   int
		small, large, ratio float64
	}
	var all []growth
	for _, p := range paths {
		var small, large, ratios []float64
		for range rounds {
			a, b := p.nanos(scaled(p.n)), p.nanos(10*scaled(p.n))
			small, large, ratios = append(small, a), append(large, b), append(ratios, 10*b/a)
		}
		g := growth{p.name, p.n, percentile(small, 50), percentile(large, 50), percentile(ratios, 50)}
		fmt.Printf("%5.1f  %6.0f ns  %s\n", g.ratio, g.large, g.name)
		all = append(all, g)
	}
	slices.SortFunc(all, func(a, b growth) int { return cmp.Compare(b.ratio, a.ratio) })
	median := all[len(all)/2]
	median.name = fmt.Sprintf("the median of %d paths", len(all))
	t := table{"path | n | ns of CPU each, at n | at ten times n | ratio of the totals"}
	for _, g := range append(all[:shown], median) {
		t.row("%s | %d | %.0f | %.0f | %.1f", g.name, g.n, g.small, g.large, g.ratio)
	}
	return t
}

// nanos returns the CPU time for each of n, which leaves out the time spent waiting for timers.
func (p path) nanos(n int) float64 {
	r := newRig(n)
	defer r.stop()
	work := p.prepare(r)
	runtime.GC()
	before := cpuTime()
	work()
	return float64(max(cpuTime()-before, 1)) / float64(n)
}

func steps(first, second func()) func() {
	return func() {
		first()
		second()
	}
}

func sameName(int) string { return "same" }

// scatter maps consecutive numbers to distinct ones in no order.
func scatter(i int) int { return int(uint32(i) * 0x9e3779b1 >> 1) }
