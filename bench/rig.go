package main

import (
	"context"
	"math/rand/v2"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// A rig is a pool for one scaling path. Its jobs are the numbers below n, and it
// opens paused, so that they pile up.
type rig struct {
	n      int
	names  []string
	cfg    pool.Config[int]
	batch  pool.BatchConfig[int]
	result error // of every attempt
	handle func(context.Context) error

	p       *pool.Pool[int]
	waiters sync.WaitGroup
	cancels []context.CancelFunc // one for each waiter
}

func newRig(n int) *rig {
	r := &rig{n: n, names: names(n), cfg: pool.Config[int]{Workers: 4, Capacity: n, OnDone: func(int, error) {}}}
	r.handle = func(context.Context) error { return r.result }
	return r
}

func (r *rig) name(job int) string { return r.names[job] }

// keyed gives each job a key of its own, with a rate that is slow enough to be remembered.
func (r *rig) keyed() *rig {
	r.cfg.Keys.Of = r.name
	r.cfg.Keys.Limit = func(string) pool.Limit { return pool.TokenBucket(ticker.Per(1, time.Minute), 2) }
	return r
}

// spentQuota gives the pool a quota that has no permits, and earns none in time.
func (r *rig) spentQuota() *rig {
	meter := must(ticker.NewMeter(ticker.Per(1, time.Second), r.n))
	meter.Hold(time.Hour)
	r.cfg.Quotas = []pool.Quota[int]{{Limiter: meter, Cost: func(int) int { return 1 }}}
	return r
}

// hang has n calls of Do share one attempt, which lasts until it is cancelled.
func (r *rig) hang() {
	running := make(chan struct{})
	r.handle = func(ctx context.Context) error {
		close(running)
		<-ctx.Done()
		return nil
	}
	r.open().call()
	r.p.Resume()
	<-running
}

func (r *rig) open() *rig {
	if r.batch.MaxSize > 0 {
		r.p = must(pool.NewBatched(func(ctx context.Context, _ []int) error { return r.handle(ctx) }, r.batch, r.cfg))
	} else {
		r.p = must(pool.New(func(ctx context.Context, _ int) error { return r.handle(ctx) }, r.cfg))
	}
	r.p.Pause()
	return r
}

func (r *rig) fill() {
	for i := range r.n {
		check(r.p.TrySubmit(background, i))
	}
}

func (r *rig) fillDelayed() {
	later := time.Now().Add(time.Hour)
	for i := range r.n {
		check(r.p.TrySubmitAt(background, i, later.Add(time.Duration(scatter(i)))))
	}
}

// block has n goroutines call Submit, and call has them call Do.
func (r *rig) block() { r.spawn(r.p.Submit) }

func (r *rig) call() {
	r.spawn(r.p.Do)
	r.await(func(s pool.Stats) int64 { return s.Accepted + s.Merged })
}

// spawn returns once every goroutine has got as far as its call.
func (r *rig) spawn(wait func(context.Context, int) error) {
	var begun atomic.Int64
	for i := range r.n {
		ctx, cancel := context.WithCancel(background)
		r.cancels = append(r.cancels, cancel)
		r.waiters.Go(func() {
			begun.Add(1)
			_ = wait(ctx, i) // a path may cancel it or close the pool; drain checks those that should run
		})
	}
	r.await(func(pool.Stats) int64 { return begun.Load() })
}

// await waits until count reaches n.
func (r *rig) await(count func(pool.Stats) int64) {
	for count(r.p.Stats()) < int64(r.n) {
		time.Sleep(time.Millisecond)
	}
}

func (r *rig) awaitExpiry() { r.await(func(s pool.Stats) int64 { return s.Expired }) }

func (r *rig) drain() {
	r.p.Resume()
	r.waiters.Wait()
	check(r.p.WaitIdle(background))
	expect("jobs run or merged", r.p.Stats().Succeeded+r.p.Stats().Merged, r.n)
}

// failAll gives each job one attempt, which fails.
func (r *rig) failAll() {
	r.p.Resume()
	r.await(func(s pool.Stats) int64 { return s.Retried + s.Failed })
}

// leave cancels the waiters in no order, so that most leave from the middle of a line.
func (r *rig) leave() {
	rand.Shuffle(r.n, reflect.Swapper(r.cancels))
	for _, cancel := range r.cancels {
		cancel()
	}
	r.waiters.Wait()
}

func (r *rig) removeHalf() {
	expect("jobs removed", int64(len(r.p.Remove(func(i int) bool { return i%2 == 1 }))), r.n/2)
}

func (r *rig) shedAll() {
	r.fill()
	r.await(func(s pool.Stats) int64 { return s.Shed })
}

func (r *rig) stop() (left []int) {
	left = must(r.p.Stop(background))
	r.waiters.Wait()
	return left
}
