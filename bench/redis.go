package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/internal/testserver"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

var redisChild = flag.String("redis-child", "", "be one process of the redis section; bench sets this itself")

// A fleet is some processes that share a limit.
type fleet struct {
	name        string
	open        func(client *redis.Client, rate, burst int) ticker.Limiter
	rate, burst int
	distance    time.Duration // added to each round trip
	busy        []workload    // one for each process
	quiet       bool          // one more process asks ten times a second
}

// A workload takes permits until ctx ends, and calls got for each.
type workload func(ctx context.Context, l ticker.Limiter, got func())

var (
	fourProcesses = slices.Repeat([]workload{looping(16)}, 4)

	fleets = []fleet{
		{"four processes, 10,000/s: redislimit, burst 1", reserving, 10_000, 1, 0, fourProcesses, true},
		{"the same: redis_rate, burst 1", polling, 10_000, 1, 0, fourProcesses, true},
		{"the same: redis_rate, burst 50", polling, 10_000, 50, 0, fourProcesses, true},
		{"one pool, 5,000/s, 2 ms away: redislimit, burst 1", reserving, 5000, 1, 2 * time.Millisecond, []workload{pooled}, false},
		{"the same, with no Redis: a local Meter, burst 1", local, 5000, 1, 0, []workload{pooled}, false},
		{"the same: redis_rate, burst 25", polling, 5000, 25, 2 * time.Millisecond, []workload{pooled}, false},
		{"one caller, 50/s: redislimit, burst 1", reserving, 50, 1, 0, []workload{looping(1)}, false},
		{"the same: redis_rate, burst 1", polling, 50, 1, 0, []workload{looping(1)}, false},
	}
)

func reserving(client *redis.Client, rate, burst int) ticker.Limiter {
	return must(redislimit.New(client, "limit", ticker.Per(rate, time.Second), burst))
}

// local shows what the machine's own stalls cost.
func local(_ *redis.Client, rate, burst int) ticker.Limiter {
	return must(ticker.NewMeter(ticker.Per(rate, time.Second), burst))
}

func polling(client *redis.Client, rate, burst int) ticker.Limiter {
	return poller{redis_rate.NewLimiter(client), redis_rate.Limit{Rate: rate, Burst: burst, Period: time.Second}}
}

type poller struct {
	limiter *redis_rate.Limiter
	limit   redis_rate.Limit
}

func (p poller) WaitN(ctx context.Context, n int) error {
	for ctx.Err() == nil {
		res := must(p.limiter.AllowN(background, "limit", p.limit, n))
		if res.Allowed > 0 {
			return nil
		}
		time.Sleep(res.RetryAfter)
	}
	return ctx.Err()
}

func looping(callers int) workload {
	return func(ctx context.Context, l ticker.Limiter, got func()) {
		var wg sync.WaitGroup
		for range callers {
			wg.Go(func() {
				for l.WaitN(ctx, 1) == nil {
					got()
				}
			})
		}
		wg.Wait()
	}
}

func pooled(ctx context.Context, l ticker.Limiter, got func()) {
	p := must(pool.New(func(context.Context, int) error {
		got()
		return nil
	}, pool.Config[int]{Workers: 8, Quotas: []pool.Quota[int]{{Limiter: l}}}))
	for ctx.Err() == nil {
		_ = p.Submit(ctx, 0) // it fails only when ctx has ended
	}
	_, _ = p.Shutdown(ctx) // the backlog is not wanted
	<-p.Done()
}

// A tally is what one process reports.
type tally struct {
	Permits []time.Duration // when each came, since 1970
	Longest time.Duration   // of the quiet process's waits
}

func sharedLimit() table {
	t := table{"case | delivered | Redis calls a permit | largest clump | smallest share | a quiet process's longest wait"}
	for i, f := range fleets {
		tallies, calls := runFleet(i)
		var times []time.Duration
		for _, process := range tallies {
			times = append(times, process.Permits...)
		}
		slices.Sort(times)
		permits, share, longest := float64(len(times)), "", ""
		if f.quiet {
			least := slices.MinFunc(tallies[:len(f.busy)], func(a, b tally) int { return len(a.Permits) - len(b.Permits) })
			share = fmt.Sprintf("%.1f%%", 100*float64(len(least.Permits))/permits)
			longest = fmt.Sprintf("%d ms", tallies[len(f.busy)].Longest.Milliseconds())
		}
		delivered := (permits - 1) / (times[len(times)-1] - times[0]).Seconds() / float64(f.rate)
		t.row("%s | %.1f%% | %.2f | %.1f | %s | %s", f.name, 100*delivered, calls/permits, ratetest.Burst(times, float64(f.rate)), share, longest)
	}
	return t
}

// runFleet returns each process's tally, and how many script calls Redis counted.
func runFleet(index int) (tallies []tally, calls float64) {
	f, server := fleets[index], must(testserver.Redis().Start())
	defer server.Stop()
	addr := server.Addr
	if f.distance > 0 {
		proxy := must(server.Proxy())
		defer proxy.Stop()
		proxy.SetDelay(f.distance)
		addr = proxy.Addr
	}
	processes := len(f.busy)
	if f.quiet {
		processes++
	}
	outputs, children := make([]strings.Builder, processes), make([]*exec.Cmd, processes)
	for i := range children {
		children[i] = exec.Command(must(os.Executable()), "-scale", fmt.Sprint(*scale), "-redis-child", addr, strconv.Itoa(index), strconv.Itoa(i))
		children[i].Stdout, children[i].Stderr = &outputs[i], os.Stderr
		check(children[i].Start())
	}
	tallies = make([]tally, processes)
	for i, child := range children {
		check(child.Wait())
		check(json.Unmarshal([]byte(outputs[i].String()), &tallies[i]))
	}
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	stats := must(client.Info(background, "commandstats").Result())
	for _, m := range regexp.MustCompile(`cmdstat_eval(?:sha)?:calls=(\d+)`).FindAllStringSubmatch(stats, -1) {
		calls += must(strconv.ParseFloat(m[1], 64))
	}
	return tallies, calls
}

// waitOnRedis is one process of a fleet. It prints its tally once it has finished.
func waitOnRedis() {
	client := redis.NewClient(&redis.Options{Addr: *redisChild})
	defer client.Close()
	f, process := fleets[must(strconv.Atoi(flag.Arg(0)))], must(strconv.Atoi(flag.Arg(1)))
	l := f.open(client, f.rate, f.burst)
	check(l.WaitN(background, 1)) // connects, and loads the script
	ctx, cancel := context.WithCancel(background)
	defer time.AfterFunc(scaled(10*time.Second), cancel).Stop()

	var result tally
	start, log := time.Duration(time.Now().UnixNano()), ratetest.NewLog()
	if process < len(f.busy) {
		f.busy[process](ctx, l, log.Add)
	} else {
		for asked := log.Now(); l.WaitN(ctx, 1) == nil; asked = log.Now() {
			log.Add()
			result.Longest = max(result.Longest, log.Now()-asked)
			time.Sleep(100 * time.Millisecond)
		}
	}
	for _, at := range log.Times() {
		result.Permits = append(result.Permits, start+at)
	}
	check(json.NewEncoder(os.Stdout).Encode(result))
}
