package ticker_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/drip/drip/ticker"
)

func ExampleCalendar() {
	pacific, err := time.LoadLocation("America/Los_Angeles")
	if err != nil {
		log.Fatal(err)
	}
	units, err := ticker.NewCalendar(25_000, ticker.Daily(pacific))
	if err != nil {
		log.Fatal(err)
	}
	if err := units.WaitN(context.Background(), 100); err != nil {
		log.Fatal(err)
	}
	left, _ := units.Remaining()
	fmt.Println(left, "left today")
	// Output: 24900 left today
}

func ExampleDaily() {
	pacific, err := time.LoadLocation("America/Los_Angeles")
	if err != nil {
		log.Fatal(err)
	}
	midnight := time.Date(2026, time.March, 8, 0, 0, 0, 0, pacific) // the clocks go forward that night
	next := ticker.Daily(pacific)(midnight)
	fmt.Println(next, "after", next.Sub(midnight))
	// Output: 2026-03-09 00:00:00 -0700 PDT after 23h0m0s
}

func ExampleMonthly() {
	fmt.Println(ticker.Monthly(time.UTC)(time.Date(2026, time.January, 31, 12, 0, 0, 0, time.UTC)))
	// Output: 2026-02-01 00:00:00 +0000 UTC
}

func ExampleReset() {
	var onTheHour ticker.Reset = func(after time.Time) time.Time { return after.Truncate(time.Hour).Add(time.Hour) }
	fmt.Println(onTheHour(time.Date(2026, time.January, 31, 12, 40, 0, 0, time.UTC)))
	// Output: 2026-01-31 13:00:00 +0000 UTC
}
