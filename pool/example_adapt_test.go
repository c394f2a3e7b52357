package pool_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// The pool is told only that the server's limit is under 2,000 a second. A refusal
// slows it down, and the job goes again without spending an attempt.
func ExampleConfig_adaptRate() {
	server := must(ticker.NewMeter(ticker.Per(200, time.Second), 10))
	p := must(pool.New(func(context.Context, int) error {
		if !server.Allow() {
			return pool.Throttled(errors.New("429"), 0)
		}
		return nil
	}, pool.Config[int]{Workers: 4, Limit: pool.LeakyBucket(ticker.Per(2000, time.Second)), AdaptRate: true}))

	for n := range 100 {
		check(p.Submit(bg, n))
	}
	check(p.WaitIdle(bg))
	stats := p.Stats()
	fmt.Println(stats.Succeeded, "succeeded")
	fmt.Println("slowed down:", stats.Rate.PerSecond() < 2000)
	must(p.Shutdown(bg))
	// Output:
	// 100 succeeded
	// slowed down: true
}

// The server works on four calls at a time, and the rest wait in its queue. The pool
// finds that fewer than its 64 workers get as much done.
func ExampleConfig_adaptWorkers() {
	slots := make(chan struct{}, 4)
	p := must(pool.New(func(context.Context, int) error {
		slots <- struct{}{}
		time.Sleep(4 * time.Millisecond)
		<-slots
		return nil
	}, pool.Config[int]{Workers: 64, Capacity: 1, AdaptWorkers: true}))

	for n := 0; n < 20_000 && p.Stats().Workers == 64; n++ {
		check(p.Submit(bg, n))
	}
	fmt.Println("narrowed:", p.Stats().Workers < 64)
	must(p.Shutdown(bg))
	// Output: narrowed: true
}
