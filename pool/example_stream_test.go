package pool_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drip/drip/pool"
)

func ExampleMapBatched() {
	words := slices.Values([]string{"one", "drop", "at", "a", "time"})
	translate := func(_ context.Context, batch []string) (outs []string, err error) {
		for _, word := range batch {
			outs = append(outs, fmt.Sprintf("%s, from a batch of %d", strings.ToUpper(word), len(batch)))
		}
		return outs, nil
	}
	// The last batch goes when the input ends, and does not wait out the minute.
	batches := pool.BatchConfig[string]{MaxSize: 3, MaxWait: time.Minute}
	for r := range must(pool.MapBatched(bg, words, translate, batches, pool.Config[string]{Workers: 2})) {
		check(r.Err)
		fmt.Println(r.Out)
	}
	// Output:
	// ONE, from a batch of 3
	// DROP, from a batch of 3
	// AT, from a batch of 3
	// A, from a batch of 2
	// TIME, from a batch of 2
}

// A server refuses a whole batch for one bad row, and does not say which.
func ExampleSplit() {
	p := must(pool.NewBatched(func(_ context.Context, rows []string) error {
		fmt.Println("insert", rows)
		if slices.Contains(rows, "c?") {
			return pool.Split(errors.New("malformed"))
		}
		return nil
	}, pool.BatchConfig[string]{MaxSize: 4}, pool.Config[string]{Workers: 1, OnDone: printResult}))
	runAll(p, "a", "b", "c?", "d")
	// Output:
	// insert [a b c? d]
	// insert [a b]
	// a: <nil>
	// b: <nil>
	// insert [c? d]
	// insert [c?]
	// c?: malformed
	// insert [d]
	// d: <nil>
}

// Each edit puts the save off until the document has been quiet for a while, but by no more than a minute.
func ExampleCoalesce_postpone() {
	type edit struct {
		text   string
		saveAt time.Time
	}
	p := must(pool.New(func(_ context.Context, e edit) error {
		fmt.Printf("save %q; waited for the last edit's time: %v\n", e.text, !time.Now().Before(e.saveAt))
		return nil
	}, pool.Config[edit]{Workers: 1, Coalesce: pool.Coalesce[edit]{
		ID:       func(edit) string { return "notes.txt" },
		Postpone: time.Minute,
	}}))
	p.Pause() // only so that this example's output is the same on a slow machine
	for _, text := range []string{"d", "dr", "drip"} {
		e := edit{text, time.Now().Add(50 * time.Millisecond)}
		check(p.SubmitAt(bg, e, e.saveAt))
		time.Sleep(10 * time.Millisecond)
	}
	must(p.Shutdown(bg))
	// Output: save "drip"; waited for the last edit's time: true
}
