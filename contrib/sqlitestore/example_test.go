package sqlitestore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/drip/drip/contrib/sqlitestore"
	"github.com/drip/drip/ticker"
)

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
