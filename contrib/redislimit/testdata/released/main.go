// Released is built against release 9251351, and does what the rollout tests tell it.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/ticker"
)

func main() {
	var rate ticker.Rate
	flag.Var(&rate, "rate", "the limit's rate")
	addr, key, burst := flag.String("redis", "", "its address"), flag.String("key", "", "the limit's key"), flag.Int("burst", 1, "its burst")
	try, hold := flag.Int("try", 0, "try for so many permits, and print the wait"), flag.Duration("hold", 0, "hold the key")
	load := flag.Int("load", 0, "wait for so many permits on each of four goroutines, and print when each came")
	flag.Parse()

	ctx := context.Background()
	l, err := redislimit.New(redis.NewClient(&redis.Options{Addr: *addr}), *key, rate, *burst)
	check(err)
	check(l.Hold(ctx, *hold))
	if *try > 0 {
		wait, _, err := l.TryN(ctx, *try)
		check(err)
		fmt.Print(wait)
	}
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range *load {
				check(l.Wait(ctx))
				fmt.Println(time.Now().Format(time.RFC3339Nano))
			}
		})
	}
	wg.Wait()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
