package main

import (
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/drip/drip/internal/heaptest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func idlePools() table {
	n, rest, r := scaled(10_000), scaled(3*time.Second), ticker.Per(100, time.Second)
	t := table{"10,000 idle pools | ms of CPU a second, in all | heap bytes each | goroutines each"}
	for _, e := range []entry{
		{"drip", dripPool(background, pool.Limit{})},
		{"drip, leaky bucket", dripPool(background, pool.LeakyBucket(r))},
		{"drip, token bucket", dripPool(background, pool.TokenBucket(r, 10))},
		{"pond", pondPool},
		{"ants", antsPool},
	} {
		heap, goroutines := heaptest.Live(), runtime.NumGoroutine()
		var ran sync.WaitGroup
		finishers := make([]func(), n)
		for i := range finishers {
			var submit func()
			submit, finishers[i] = e.open(ran.Done)
			ran.Add(1)
			submit()
		}
		ran.Wait()
		time.Sleep(rest)
		heap, goroutines = heaptest.Live()-heap, runtime.NumGoroutine()-goroutines
		debug.FreeOSMemory() // or the runtime would do it later, on our clock
		before := cpuTime()
		time.Sleep(rest)
		cpu := cpuTime() - before
		t.row("%s | %.1f | %d | %.0f", e.name, 1000*cpu.Seconds()/rest.Seconds(), heap/int64(n), float64(goroutines)/float64(n))
		for _, finish := range finishers {
			finish()
		}
	}
	return t
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
