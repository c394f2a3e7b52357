package riverlimit_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/drip/drip/contrib/riverlimit"
	"github.com/drip/drip/ticker"
)

// AddTo gives the middleware to River. This calls it as River would; the example
// directory has a whole program.
func ExampleNewMiddleware() {
	limits, err := riverlimit.NewMiddleware(riverlimit.Config{
		Key: func(job *rivertype.JobRow) string { return job.Kind },
		Limiter: func(kind string) (ticker.Limiter, error) {
			if kind == "email" {
				return ticker.NewMeter(ticker.Per(1, time.Minute), 1)
			}
			return nil, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, kind := range []string{"email", "email", "resize"} {
		err := limits.Work(context.Background(), &rivertype.JobRow{Kind: kind}, func(context.Context) error { return nil })
		fmt.Println(kind, "snoozed:", errors.Is(err, &river.JobSnoozeError{}))
	}
	// Output:
	// email snoozed: false
	// email snoozed: true
	// resize snoozed: false
}
