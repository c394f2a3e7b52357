package sqlitestore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/drip/drip/contrib/sqlitestore"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// A job that is waiting when a program ends is run by the next.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	type Email struct{ To string }
	ctx := context.Background()
	run := func(emails ...Email) {
		db, err := sqlitestore.Open(filepath.Join(dir, "jobs.db"))
		if err != nil {
			log.Fatal(err)
		}
		defer db.Close()
		p, err := pool.New(func(_ context.Context, e Email) error {
			fmt.Println("sent to", e.To)
			return nil
		}, pool.Config[Email]{Workers: 1, Store: db.Queue("email"), Limit: pool.TokenBucket(ticker.Per(1, time.Hour), 1)})
		if err != nil {
			log.Fatal(err)
		}
		if err := p.Restore(ctx); err != nil {
			log.Fatal(err)
		}
		if _, err := p.SubmitAll(ctx, emails); err != nil {
			log.Fatal(err)
		}
		soon, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if _, err := p.Shutdown(soon); err != nil {
			log.Fatal(err)
		}
		fmt.Println("exit")
	}
	run(Email{"ada@example.com"}, Email{"grace@example.com"})
	run()
	// Output:
	// sent to ada@example.com
	// exit
	// sent to grace@example.com
	// exit
}

// Each run of a program finds the quota as the last one left it.
func ExampleDB_Calendar() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	run := func() {
		db, err := sqlitestore.Open(filepath.Join(dir, "jobs.db"))
		if err != nil {
			log.Fatal(err)
		}
		defer db.Close()
		quota, err := db.Calendar("geocoding", 25_000, ticker.Monthly(time.UTC))
		if err != nil {
			log.Fatal(err)
		}
		if err := quota.WaitN(context.Background(), 10_000); err != nil {
			log.Fatal(err)
		}
		left, _ := quota.Remaining()
		fmt.Println(left, "left")
	}
	run()
	run()
	// Output:
	// 15000 left
	// 5000 left
}
