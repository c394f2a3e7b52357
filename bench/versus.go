package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// A match is two measurements of nanoseconds, and the most that the first should be of the second.
type match struct {
	name         string
	ours, theirs func() float64
	target       float64
}

// versus runs the two sides of each match back to back, for several rounds. Each
// round gives a ratio, and the range of those shows how noisy the machine was.
func versus(matches ...match) table {
	const rounds = 9
	t := table{"ns each | first | second | ratio | lowest to highest | target"}
	for _, m := range matches {
		var ours, theirs, ratios []float64
		for range rounds {
			a, b := m.ours(), m.theirs()
			ours, theirs, ratios = append(ours, a), append(theirs, b), append(ratios, a/b)
		}
		t.row("%s | %.0f | %.0f | %.2f | %.2f to %.2f | %g", m.name, percentile(ours, 50), percentile(theirs, 50),
			percentile(ratios, 50), slices.Min(ratios), slices.Max(ratios), m.target)
	}
	return t
}

// timed measures the nanoseconds for each of the n operations in work.
func timed(n int, work func()) func() float64 {
	return func() float64 {
		nanos, _ := cost(n, work)
		return nanos
	}
}

// expect stops a benchmark that did not do the work it was timed for.
func expect(what string, got int64, want int) {
	if got != int64(want) {
		panic(fmt.Sprintf("%s: got %d, want %d", what, got, want))
	}
}

func nothing[T any](context.Context, T) error { return nil }

// manyKeys is what keys and their weights add to a job.
func manyKeys() table {
	n, keys := scaled(400_000), scaled(100_000)
	weight := func(key string) int { return 1 + int(key[len(key)-1])%4 }
	return versus(
		match{"a job with 100,000 keys, against one with 100", amongKeys(n, keys, nil), amongKeys(n, 100, nil), 2},
		match{"100,000 keys with four weights, against none", amongKeys(n, keys, weight), amongKeys(n, keys, nil), 1},
	)
}

// amongKeys times n jobs behind a constant backlog, which is spread at random over
// keys that each have a rate. Each job that ends submits another.
func amongKeys(n, keys int, weight func(string) int) func() float64 {
	backlog, name := scaled(200_000), names(keys)
	limit := pool.TokenBucket(ticker.Per(tooFast, time.Second), fastBurst)
	return func() float64 {
		var (
			p     *pool.Pool[string]
			ended int // there is one worker
			done  = make(chan struct{})
		)
		submit := func() { check(p.TrySubmit(background, name[rand.IntN(keys)])) }
		p = must(pool.New(nothing, pool.Config[string]{
			Workers:  1,
			Capacity: backlog + 1,
			Keys:     pool.Keys[string]{Of: itself, Weight: weight, Limit: func(string) pool.Limit { return limit }},
			OnDone: func(string, error) {
				if ended++; ended < n {
					submit()
				} else if ended == n {
					p.Pause()
					close(done)
				}
			},
		}))
		p.Pause()
		for range backlog {
			submit()
		}
		nanos, _ := cost(n, func() {
			p.Resume()
			<-done
		})
		must(p.Stop(background))
		return nanos
	}
}

func itself(s string) string { return s }
