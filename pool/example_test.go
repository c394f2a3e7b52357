package pool_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

var bg = context.Background()

func printJob(_ context.Context, job string) error {
	fmt.Println(job)
	return nil
}

// must and check stand for your own handling of errors.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// runAll submits jobs while p is paused, so that the pool alone decides their order.
func runAll(p *pool.Pool[string], jobs ...string) {
	p.Pause()
	for _, job := range jobs {
		check(p.Submit(bg, job))
	}
	must(p.Shutdown(bg))
}

func Example() {
	p, err := pool.New(func(_ context.Context, name string) error {
		fmt.Println("hello,", name)
		return nil
	}, pool.Config[string]{Workers: 1, Limit: pool.LeakyBucket(ticker.Per(100, time.Second))})
	if err != nil {
		log.Fatal(err)
	}
	for _, name := range []string{"Earth", "Mars"} {
		if err := p.Submit(bg, name); err != nil {
			log.Fatal(err)
		}
	}
	left, err := p.Shutdown(bg)
	fmt.Println(left, err)
	// Output:
	// hello, Earth
	// hello, Mars
	// [] <nil>
}

func Example_retries() {
	attempts := 0
	p := must(pool.New(func(context.Context, string) error {
		if attempts++; attempts < 3 {
			return errors.New("connection reset")
		}
		return nil
	}, pool.Config[string]{
		Workers:     1,
		MaxAttempts: 5,
		Backoff: func(job string, attempt int, err error) time.Duration {
			fmt.Println(job, "attempt", attempt, "failed:", err)
			return time.Millisecond
		},
		OnDone: func(job string, err error) { fmt.Println(job, "ended with", err) },
	}))
	runAll(p, "upload")
	// Output:
	// upload attempt 1 failed: connection reset
	// upload attempt 2 failed: connection reset
	// upload ended with <nil>
}

func Example_priority() {
	p := must(pool.New(printJob, pool.Config[string]{
		Workers:  1,
		Priority: func(job string) int { return strings.Count(job, "!") },
	}))
	runAll(p, "newsletter", "receipt!", "digest", "password reset!!")
	// Output:
	// password reset!!
	// receipt!
	// newsletter
	// digest
}

func ExampleKeys() {
	p := must(pool.New(printJob, pool.Config[string]{
		Workers: 1,
		Keys: pool.Keys[string]{
			Of:       func(job string) string { return strings.Fields(job)[0] },
			Limit:    func(string) pool.Limit { return pool.TokenBucket(ticker.Per(100, time.Second), 10) },
			Capacity: 100,
		},
	}))
	runAll(p, "big 1", "big 2", "big 3", "small 1")
	// Output:
	// big 1
	// small 1
	// big 2
	// big 3
}

// An API allows 500 requests and 90,000 tokens a minute, and tells the true cost afterwards.
func ExampleQuota() {
	requests := must(ticker.NewWindow(500, time.Minute))
	tokens := must(ticker.NewWindow(90_000, time.Minute))
	estimate := func(prompt string) int { return len(prompt) + 1000 }

	p := must(pool.New(func(_ context.Context, prompt string) error {
		used := 250 // from the response
		tokens.Adjust(used - estimate(prompt))
		return nil
	}, pool.Config[string]{
		Workers: 8,
		Quotas:  []pool.Quota[string]{{Limiter: requests}, {Limiter: tokens, Cost: estimate}},
	}))
	runAll(p, "one prompt", "another")

	_, ok := tokens.TryN(90_000 - 2*250)
	fmt.Println(ok, tokens.Allow())
	// Output: true false
}

func ExampleMap() {
	upper := func(_ context.Context, word string) (string, error) {
		if word == "" {
			return "", errors.New("no word")
		}
		return strings.ToUpper(word), nil
	}
	words := slices.Values([]string{"drip", "", "drop"})
	cfg := pool.Config[string]{Workers: 8, Limit: pool.LeakyBucket(ticker.Per(100, time.Second))}
	for r := range must(pool.Map(bg, words, upper, cfg)) {
		fmt.Printf("%q %q %v\n", r.In, r.Out, r.Err)
	}
	// Output:
	// "drip" "DRIP" <nil>
	// "" "" no word
	// "drop" "DROP" <nil>
}

func ExamplePermanent() {
	p := must(pool.New(func(context.Context, string) error {
		return pool.Permanent(errors.New("no such address"))
	}, pool.Config[string]{Workers: 1, MaxAttempts: 5}))
	fmt.Println(p.Do(bg, "mail"), "after", p.Stats().Retried, "retries")
	must(p.Shutdown(bg))
	// Output: no such address after 0 retries
}

func ExampleThrottled() {
	p := must(pool.New(func(context.Context, string) error {
		return pool.Throttled(errors.New("429"), time.Hour)
	}, pool.Config[string]{Workers: 1}))
	fmt.Println(p.Do(bg, "first"))
	check(p.Submit(bg, "second")) // the pool is held, so this waits
	fmt.Println(p.Stop(bg))
	// Output:
	// throttled for 1h0m0s: 429
	// [second] <nil>
}

func ExamplePanicError() {
	p := must(pool.New(func(context.Context, string) error { panic("oops") }, pool.Config[string]{Workers: 1}))
	var crash *pool.PanicError
	if errors.As(p.Do(bg, "job"), &crash) {
		fmt.Println(crash.Value)
	}
	must(p.Shutdown(bg))
	// Output: oops
}

func ExamplePool_Do() {
	p := must(pool.New(func(ctx context.Context, _ string) error {
		<-ctx.Done()
		return ctx.Err()
	}, pool.Config[string]{Workers: 1, Timeout: time.Millisecond}))
	fmt.Println(p.Do(bg, "slow"))
	must(p.Shutdown(bg))
	// Output: context deadline exceeded
}

func ExamplePool_TrySubmit() {
	p := must(pool.New(printJob, pool.Config[string]{Workers: 1, Capacity: 1}))
	p.Pause()
	fmt.Println(p.TrySubmit(bg, "first"))
	fmt.Println(p.TrySubmit(bg, "second"))
	p.Resume()
	must(p.Shutdown(bg))
	// Output:
	// <nil>
	// drip: queue is full
	// first
}

func ExamplePool_SubmitAt() {
	p := must(pool.New(printJob, pool.Config[string]{Workers: 1}))
	check(p.SubmitAt(bg, "tomorrow", time.Now().Add(24*time.Hour)))
	check(p.SubmitAt(bg, "soon", time.Now().Add(10*time.Millisecond)))

	deadline, cancel := context.WithTimeout(bg, time.Minute)
	defer cancel()
	left, _ := p.Shutdown(deadline)
	fmt.Println("left:", left)
	// Output:
	// soon
	// left: [tomorrow]
}

func ExamplePool_Remove() {
	p := must(pool.New(printJob, pool.Config[string]{Workers: 1}))
	p.Pause()
	for _, job := range []string{"trial 1", "paid 1", "trial 2"} {
		check(p.Submit(bg, job))
	}
	fmt.Printf("removed %q\n", p.Remove(func(job string) bool { return strings.HasPrefix(job, "trial") }))
	must(p.Shutdown(bg))
	// Output:
	// removed ["trial 1" "trial 2"]
	// paid 1
}

func ExamplePool_SetLimit() {
	p := must(pool.New(printJob, pool.Config[string]{Workers: 1, Limit: pool.LeakyBucket(ticker.Per(1, time.Hour))}))
	check(p.Do(bg, "at once"))
	check(p.Submit(bg, "not in an hour"))
	check(p.SetLimit(pool.LeakyBucket(ticker.Per(100, time.Second))))
	must(p.Shutdown(bg))
	// Output:
	// at once
	// not in an hour
}

// On SIGTERM, work until a soft deadline, let running jobs finish until a hard one, and save the rest.
func ExamplePool_Stop() {
	p := must(pool.New(printJob, pool.Config[string]{Workers: 1, Limit: pool.LeakyBucket(ticker.Per(1, time.Hour))}))
	check(p.Do(bg, "a"))
	check(p.Submit(bg, "b"))
	check(p.Submit(bg, "c"))

	soft, cancel := context.WithTimeout(bg, 10*time.Millisecond)
	defer cancel()
	fmt.Println(p.WaitIdle(soft))
	hard, cancel := context.WithTimeout(bg, time.Minute)
	defer cancel()
	fmt.Println(p.Stop(hard))
	// Output:
	// a
	// context deadline exceeded
	// [b c] <nil>
}
