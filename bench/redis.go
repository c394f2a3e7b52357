package main

import (
	"context"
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
	"github.com/drip/drip/ticker"
)

const processes, waitersEach, sharedRate = 4, 16, 1000

var redisChild = flag.String("redis-child", "", "be one process of the redis section; bench sets this itself")

// sharers make a limiter's wait, which reports whether it got a permit.
var sharers = []struct {
	name string
	open func(*redis.Client) (wait func(context.Context) bool)
}{
	{"redislimit, burst 1", func(client *redis.Client) func(context.Context) bool {
		l := must(redislimit.New(client, "limit", ticker.Per(sharedRate, time.Second), 1))
		return func(ctx context.Context) bool { return l.Wait(ctx) == nil }
	}},
	{"redis_rate, burst 1", polling(1)},
	{"redis_rate, burst 10", polling(10)},
}

func polling(burst int) func(*redis.Client) func(context.Context) bool {
	return func(client *redis.Client) func(context.Context) bool {
		l := redis_rate.NewLimiter(client)
		return func(ctx context.Context) bool {
			for ctx.Err() == nil {
				res := must(l.Allow(background, "limit", redis_rate.Limit{Rate: sharedRate, Burst: burst, Period: time.Second}))
				if res.Allowed > 0 {
					return true
				}
				time.Sleep(res.RetryAfter)
			}
			return false
		}
	}
}

func sharedLimit() table {
	t := table{"limiter | delivered | Redis calls a permit | largest clump"}
	for i, s := range sharers {
		times, calls := runSharers(i)
		share := float64(len(times)-1) / (times[len(times)-1] - times[0]).Seconds() / sharedRate
		t.row("%s | %.1f%% | %.2f | %.1f", s.name, 100*share, calls/float64(len(times)), ratetest.Burst(times, sharedRate))
	}
	return t
}

// runSharers returns when the processes got their permits, and how many script calls Redis counted.
func runSharers(sharer int) (times []time.Duration, calls float64) {
	server := must(testserver.Redis().Start())
	defer server.Stop()
	outputs, children := make([]strings.Builder, processes), make([]*exec.Cmd, processes)
	for i := range children {
		children[i] = exec.Command(must(os.Executable()), "-scale", fmt.Sprint(*scale), "-redis-child", server.Addr, strconv.Itoa(sharer))
		children[i].Stdout, children[i].Stderr = &outputs[i], os.Stderr
		check(children[i].Start())
	}
	var lines []string
	for i, child := range children {
		check(child.Wait())
		lines = slices.AppendSeq(lines, strings.FieldsSeq(outputs[i].String()))
	}
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	stats := must(client.Info(background, "commandstats").Result())
	for _, m := range regexp.MustCompile(`cmdstat_eval(?:sha)?:calls=(\d+)`).FindAllStringSubmatch(stats, -1) {
		calls += must(strconv.ParseFloat(m[1], 64))
	}
	return must(ratetest.Stamps(lines)), calls
}

// waitOnRedis is one process. It prints when it got each permit, once it has finished.
func waitOnRedis() {
	client := redis.NewClient(&redis.Options{Addr: *redisChild})
	defer client.Close()
	wait := sharers[must(strconv.Atoi(flag.Arg(0)))].open(client)
	ctx, cancel := context.WithTimeout(background, scaled(10*time.Second))
	defer cancel()
	got := make([][]time.Time, waitersEach)
	var wg sync.WaitGroup
	for i := range got {
		wg.Go(func() {
			for wait(ctx) {
				got[i] = append(got[i], time.Now())
			}
		})
	}
	wg.Wait()
	for _, at := range slices.Concat(got...) {
		fmt.Println(at.Format(time.RFC3339Nano))
	}
}
