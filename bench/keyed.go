package main

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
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
	n, many, parallel := scaled(400_000), scaled(100_000), 4*runtime.NumCPU()
	// A server's keys are cut from each request, so a limiter has to compare their
	// text. Given the very strings that it stored, it can compare their addresses.
	fresh, same := strings.Clone, func(key string) string { return key }
	loads := []struct {
		keys, goroutines int
		stored           func(string) string
	}{{1, 1, fresh}, {many, 1, fresh}, {1, parallel, fresh}, {many, parallel, fresh}, {many, 1, same}}
	keys := make([]string, many)
	for i := range keys {
		keys[i] = fmt.Sprint("client-", i)
	}
	var runs []func() float64
	for _, load := range loads {
		for _, l := range keyedLimiters {
			runs = append(runs, func() float64 {
				allow, stop := l.open(1_000_000_000)
				defer stop()
				for _, key := range keys[:load.keys] {
					allow(load.stored(key))
				}
				nanos, _ := cost(n, func() { inParallel(load.goroutines, n, func() { allow(keys[rand.IntN(load.keys)]) }) })
				return nanos
			})
		}
	}
	nanos := interleave(7, runs...)

	t := table{"ns an Allow | one key | 100,000 keys | one key, in parallel | 100,000, in parallel | 100,000, same strings"}
	for i, l := range keyedLimiters {
		cells := l.name
		for j := range loads {
			cells += fmt.Sprintf(" | %.0f", nanos[j*len(keyedLimiters)+i])
		}
		t.row("%s", cells)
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
