// Example runs a pool whose jobs share one limit with every other copy of this
// program. Start two, and each runs at half the rate.
//
//	go run ./example -redis localhost:6379
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

var (
	addr = flag.String("redis", "localhost:6379", "Redis's `address`")
	jobs = flag.Int("jobs", 50, "how many jobs to run")
	rate = ticker.Per(5, time.Second)
)

func main() {
	flag.TextVar(&rate, "rate", rate, "`rate` for all copies together")
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	client := redis.NewClient(&redis.Options{Addr: *addr})
	defer client.Close()
	shared, err := redislimit.New(client, "drip:example", rate, 1)
	if err != nil {
		return err
	}
	p, err := pool.New(func(_ context.Context, job int) error {
		_, err := fmt.Println(time.Now().Format(time.RFC3339Nano), "job", job)
		return err
	}, pool.Config[int]{Workers: 4, Quotas: []pool.Quota[int]{{Limiter: shared}}})
	if err != nil {
		return err
	}
	for job := range *jobs {
		if err := p.Submit(ctx, job); err != nil {
			return err
		}
	}
	if _, err := p.Shutdown(ctx); err != nil {
		return err
	}
	if failed := p.Stats().Failed; failed > 0 {
		return fmt.Errorf("%d jobs failed", failed)
	}
	return nil
}
