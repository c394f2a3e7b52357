package queue_test

import (
	"fmt"
	"log"
	"time"

	"github.com/drip/drip/queue"
	"github.com/drip/drip/ticker"
)

func ExampleLeakyBucket() {
	b, err := queue.NewLeakyBucket[string](ticker.Per(100, time.Second), 2)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(b.TryPush("a"), b.TryPush("b"), b.TryPush("c"))
	b.Close()
	for item := range b.C() { // 10 ms apart
		fmt.Println(item)
	}
	// Output:
	// <nil> <nil> drip: queue is full
	// a
	// b
}
