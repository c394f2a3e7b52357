package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/alitto/pond/v2"
	"golang.org/x/time/rate"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// A setup is one way in which people configure a pool, and the same thing done by hand on pond.
type setup struct {
	name   string
	config func(*pool.Config[int])
	byHand func() func(ctx context.Context, job int) error // returns what pond runs for each job
	bare   bool                                            // no context of the caller's, and no callback
	call   bool                                            // the submitter waits for each result
}

func emptyJob(context.Context, int) error { return nil }

func setups() []setup {
	const keys, cost, attempts = 100, 10, 3
	fast := ticker.Per(tooFast, time.Second)
	names := make([]string, keys)
	for i := range names {
		names[i] = "tenant-" + strconv.Itoa(i)
	}
	plain := func() func(context.Context, int) error { return emptyJob }
	limited := func(n int) func() func(context.Context, int) error {
		return func() func(context.Context, int) error {
			l := rate.NewLimiter(tooFast, fastBurst)
			return func(ctx context.Context, job int) error {
				check(l.WaitN(ctx, n))
				return emptyJob(ctx, job)
			}
		}
	}
	return []setup{{
		name: "a limit, a timeout and retries",
		config: func(c *pool.Config[int]) {
			c.Limit, c.Timeout, c.MaxAttempts = pool.TokenBucket(fast, fastBurst), time.Minute, attempts
		},
		byHand: func() func(context.Context, int) error {
			l := rate.NewLimiter(tooFast, fastBurst)
			return func(ctx context.Context, job int) (err error) {
				for range attempts {
					check(l.Wait(ctx))
					timed, cancel := context.WithTimeout(ctx, time.Minute)
					err = emptyJob(timed, job)
					if cancel(); err == nil {
						break
					}
				}
				return err
			}
		},
	}, {
		name: "100 keys, each with a limit",
		config: func(c *pool.Config[int]) {
			limit := pool.TokenBucket(fast, fastBurst)
			c.Keys = pool.Keys[int]{Of: func(job int) string { return names[job%keys] }, Limit: func(string) pool.Limit { return limit }}
		},
		byHand: func() func(context.Context, int) error {
			limiters := map[string]*rate.Limiter{} // filled beforehand, so that it needs no lock
			for _, name := range names {
				limiters[name] = rate.NewLimiter(tooFast, fastBurst)
			}
			return func(ctx context.Context, job int) error {
				check(limiters[names[job%keys]].Wait(ctx))
				return emptyJob(ctx, job)
			}
		},
	}, {
		name: "a quota with `Cost`",
		config: func(c *pool.Config[int]) {
			c.Quotas = []pool.Quota[int]{{Limiter: must(ticker.NewMeter(fast, fastBurst)), Cost: func(int) int { return cost }}}
		},
		byHand: limited(cost),
	}, {
		name:   "`Do`, with a limit",
		config: func(c *pool.Config[int]) { c.Limit = pool.TokenBucket(fast, fastBurst) },
		byHand: limited(1), call: true,
	}, {
		name: "a context and `OnDone`", config: func(*pool.Config[int]) {}, byHand: plain,
	}, {
		name: "no options", config: func(*pool.Config[int]) {}, byHand: plain, bare: true,
	}}
}

func (s setup) onDrip(ctx context.Context, workers int, onDone func(int, error)) (submit func(int), finish func()) {
	cfg := pool.Config[int]{Workers: workers, Capacity: capacity, OnDone: onDone}
	if s.config(&cfg); s.bare {
		ctx, cfg.OnDone = background, nil
	}
	p := must(pool.New(emptyJob, cfg))
	if submit = func(job int) { check(p.Submit(ctx, job)) }; s.call {
		submit = func(job int) { check(p.Do(ctx, job)) }
	}
	return submit, func() { must(p.Shutdown(background)) }
}

func (s setup) onPond(ctx context.Context, workers int, onDone func(int, error)) (submit func(int), finish func()) {
	run, options := s.byHand(), []pond.Option{pond.WithQueueSize(capacity)}
	if !s.bare {
		options = append(options, pond.WithContext(ctx))
	}
	p := pond.NewPool(workers, options...)
	switch {
	case s.call:
		submit = func(job int) { check(p.SubmitErr(func() error { return run(ctx, job) }).Wait()) }
	case s.bare:
		submit = func(job int) { check(p.Go(func() { check(run(background, job)) })) }
	default:
		submit = func(job int) { check(p.Go(func() { onDone(job, run(ctx, job)) })) }
	}
	return submit, p.StopAndWait
}

// configuredJobs compares the time of an empty job with pond's, for each setup.
func configuredJobs() table {
	ctx, cancel := context.WithCancel(background)
	defer cancel()
	onDone := func(_ int, err error) { check(err) }
	t := table{"a job with | drip, ns | pond, ns | allocations, drip and pond | drip ÷ pond: 8 workers, 1 submitter | 8 and 8 | 64 and 1 | 64 and 8"}
	var (
		labels []string
		bars   []float64
	)
	n := scaled(200_000)
	for _, s := range setups() {
		var runs []func() float64
		var allocs [2]float64
		for _, shape := range [][2]int{{8, 1}, {8, 8}, {64, 1}, {64, 8}} {
			for side, open := range []func(context.Context, int, func(int, error)) (func(int), func()){s.onDrip, s.onPond} {
				runs = append(runs, func() (nanos float64) {
					nanos, allocs[side] = cost(n, func() {
						submit, finish := open(ctx, shape[0], onDone)
						inParallel(shape[1], shape[1], func() {
							for job := range n / shape[1] {
								submit(job)
							}
						})
						finish()
					})
					return nanos
				})
			}
		}
		nanos, ratios := interleave(7, runs...), ""
		for i := 0; i < len(nanos); i += 2 {
			ratios += fmt.Sprintf(" | %.2f", nanos[i]/nanos[i+1])
		}
		t.row("%s | %.0f | %.0f | %.0f and %.0f%s", s.name, nanos[0], nanos[1], allocs[0], allocs[1], ratios)
		labels, bars = append(labels, "drip, "+plainText(s.name), "pond, the same by hand"), append(bars, nanos[0], nanos[1])
	}
	barChart("jobs", "An empty job, in ns: 8 workers, one submitter", labels, bars)
	return t
}

func plainText(markdown string) string { return strings.ReplaceAll(markdown, "`", "") }
