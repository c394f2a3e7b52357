package ticker_test

import (
	"context"
	"fmt"
	"log"
	"sync"

	"github.com/drip/drip/ticker"
)

func ExampleSlots() {
	exports, err := ticker.NewSlots(func(string) int { return 1 }) // one at a time for each tenant
	if err != nil {
		log.Fatal(err)
	}
	acquire := func(tenant string) (release func()) {
		_, release, err := exports.Acquire(context.Background(), tenant, 1)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(tenant, "starts")
		return release
	}
	releaseAnn := acquire("ann")

	var second sync.WaitGroup
	second.Go(func() { defer acquire("ann")() }) // waits for her first
	defer acquire("bob")()                       // does not

	fmt.Println("ann ends")
	releaseAnn()
	second.Wait()
	// Output:
	// ann starts
	// bob starts
	// ann ends
	// ann starts
}
