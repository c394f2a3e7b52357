package main

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/sethvargo/go-limiter/memorystore"
	"golang.org/x/time/rate"

	"github.com/drip/drip/internal/heaptest"
	"github.com/drip/drip/ticker"
)

// A keyedLimiter allows each key perSecond calls a second, and as many at once.
type keyedLimiter struct {
	name string
	open func(perSecond int) (allow func(key string) bool, stop func())
}

var keyedLimiters = []keyedLimiter{
	{"drip's Keyed", func(perSecond int) (func(string) bool, func()) {
		r := ticker.Per(perSecond, time.Second)
		return must(ticker.NewKeyed(func(string) (ticker.Rate, int) { return r, perSecond })).Allow, func() {}
	}},
	{"sethvargo/go-limiter", func(perSecond int) (func(string) bool, func()) {
		store := must(memorystore.New(&memorystore.Config{
			Tokens: uint64(perSecond), Interval: time.Second, SweepInterval: time.Second, SweepMinTTL: time.Second,
		}))
		return func(key string) bool {
			_, _, _, ok, err := store.Take(background, key)
			return ok && err == nil
		}, func() { check(store.Close(background)) }
	}},
	{"x/time/rate in a map with a mutex", func(perSecond int) (func(string) bool, func()) {
		var mu sync.Mutex
		limiters := map[string]*rate.Limiter{}
		return func(key string) bool {
			mu.Lock()
			l := limiters[key]
			if l == nil {
				l = rate.NewLimiter(rate.Limit(perSecond), perSecond)
				limiters[key] = l
			}
			mu.Unlock()
			return l.Allow()
		}, func() {}
	}},
}

func keyedAllow() table {
	n := scaled(1_000_000)
	var runs []func() float64
	for _, l := range keyedLimiters {
		for _, goroutines := range []int{1, 4 * runtime.NumCPU()} {
			for _, count := range []int{1, scaled(100_000)} {
				keys := make([]string, count)
				for i := range keys {
					keys[i] = fmt.Sprint("client-", i)
				}
				runs = append(runs, func() float64 {
					allow, stop := l.open(1_000_000_000)
					defer stop()
					for _, key := range keys {
						allow(key)
					}
					nanos, _ := cost(n, func() { inParallel(goroutines, n, func() { allow(keys[rand.IntN(count)]) }) })
					return nanos
				})
			}
		}
	}
	nanos := interleave(5, runs...)

	t := table{"ns an Allow | one key | 100,000 keys | one key, in parallel | 100,000 keys, in parallel"}
	for i, l := range keyedLimiters {
		t.row("%s | %.0f | %.0f | %.0f | %.0f", l.name, nanos[4*i], nanos[4*i+1], nanos[4*i+2], nanos[4*i+3])
	}
	return t
}

// keyFlood uses each of ten million keys once, as fast as it can.
func keyFlood() table {
	allow, stop := keyedLimiters[0].open(100)
	defer stop()
	t, before, used := table{"keys used once | MB of heap"}, heaptest.Live(), 0
	megabytes := func() float64 { return float64(heaptest.Live()-before) / 1e6 }
	for _, millions := range []int{1, 5, 10} {
		for ; used < scaled(millions*1_000_000); used++ {
			allow(strconv.Itoa(used))
		}
		t.row("%d million | %.0f", millions, megabytes())
	}
	time.Sleep(scaled(5 * time.Second))
	t.row("five seconds later | %.0f", megabytes())
	runtime.KeepAlive(allow)
	return t
}
