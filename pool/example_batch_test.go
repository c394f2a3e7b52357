package pool_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func printResult(job string, err error) { fmt.Println(job+":", err) }

func ExampleNewBatched() {
	p := must(pool.NewBatched(func(_ context.Context, rows []string) error {
		fmt.Println("insert", rows)
		return nil
	}, pool.BatchConfig[string]{MaxSize: 3, MaxWait: time.Minute}, pool.Config[string]{Workers: 1}))
	for _, row := range []string{"a", "b", "c", "d", "e"} {
		check(p.Submit(bg, row))
	}
	must(p.Shutdown(bg)) // sends the last batch without waiting for more
	// Output:
	// insert [a b c]
	// insert [d e]
}

func ExamplePerJob() {
	p := must(pool.NewBatched(func(_ context.Context, docs []string) error {
		errs := make([]error, len(docs))
		for i, doc := range docs {
			if strings.Contains(doc, "?") {
				errs[i] = pool.Permanent(errors.New("malformed"))
			}
		}
		return pool.PerJob(errs)
	}, pool.BatchConfig[string]{MaxSize: 100}, pool.Config[string]{Workers: 1, OnDone: printResult}))
	runAll(p, "a", "b?", "c")
	// Output:
	// a: <nil>
	// b?: malformed
	// c: <nil>
}

// With SubmitAt, a flurry of changes to one file becomes one run.
func ExampleCoalesce() {
	type change struct {
		file  string
		edits int
	}
	p := must(pool.New(func(_ context.Context, c change) error {
		fmt.Println("rebuild", c.file, "after", c.edits, "edits")
		return nil
	}, pool.Config[change]{Workers: 4, Coalesce: pool.Coalesce[change]{
		ID:    func(c change) string { return c.file },
		Merge: func(waiting, next change) change { return change{waiting.file, waiting.edits + next.edits} },
	}}))
	p.Pause() // only so that this example's output is the same on a slow machine
	for range 3 {
		check(p.SubmitAt(bg, change{"main.go", 1}, time.Now().Add(20*time.Millisecond)))
	}
	must(p.Shutdown(bg))
	// Output: rebuild main.go after 3 edits
}

func ExampleConfig_maxAge() {
	p := must(pool.New(printJob, pool.Config[string]{Workers: 1, MaxAge: 10 * time.Millisecond}))
	p.Pause()
	fmt.Println(p.Do(bg, "an alert that is useless once stale"))
	must(p.Shutdown(bg))
	// Output: drip: job expired
}

func ExampleConfig_shed() {
	p := must(pool.New(printJob, pool.Config[string]{Workers: 1, Capacity: 2, Shed: true, OnDone: func(string, error) {}}))
	runAll(p, "reading 1", "reading 2", "reading 3")
	fmt.Println(p.Stats().Shed, "shed")
	// Output:
	// reading 2
	// reading 3
	// 1 shed
}

// A job that schedules itself again.
func ExamplePool_TrySubmitAt() {
	var p *pool.Pool[int]
	p = must(pool.New(func(_ context.Context, n int) error {
		fmt.Println("poll", n)
		return nil
	}, pool.Config[int]{Workers: 1, OnDone: func(n int, _ error) {
		if n < 3 {
			check(p.TrySubmitAt(bg, n+1, time.Now().Add(5*time.Millisecond)))
		}
	}}))
	check(p.Submit(bg, 1))
	check(p.WaitIdle(bg))
	must(p.Shutdown(bg))
	// Output:
	// poll 1
	// poll 2
	// poll 3
}

func ExampleNewFunc() {
	shout := must(pool.NewFunc(func(_ context.Context, word string) (string, error) {
		return strings.ToUpper(word), nil
	}, pool.Config[string]{Workers: 4, Limit: pool.LeakyBucket(ticker.Per(100, time.Second))}))
	fmt.Println(shout.Call(bg, "drip"))
	must(shout.Shutdown(bg))
	// Output: DRIP <nil>
}

func ExampleMapUnordered() {
	words := slices.Values([]string{"leaky", "bucket"})
	for r := range must(pool.MapUnordered(bg, words, func(_ context.Context, word string) (int, error) {
		return len(word), nil
	}, pool.Config[string]{Workers: 4})) {
		fmt.Println(r.In, r.Out, r.Err)
	}
	// Unordered output:
	// leaky 5 <nil>
	// bucket 6 <nil>
}

func ExampleForEach() {
	err := pool.ForEach(bg, slices.Values([]string{"1", "two", "3"}), func(ctx context.Context, text string) error {
		if _, err := strconv.Atoi(text); err != nil {
			return err
		}
		return printJob(ctx, text)
	}, pool.Config[string]{Workers: 1})
	fmt.Println(err)
	// Output:
	// 1
	// strconv.Atoi: parsing "two": invalid syntax
}
