package redislimit_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/internal/testserver"
	"github.com/drip/drip/ticker"
)

// connect starts a Redis for an example. Your program would connect to its own.
func connect() (client *redis.Client, stop func()) {
	server, err := testserver.Redis().Start()
	if err != nil {
		log.Fatal(err)
	}
	client = redis.NewClient(&redis.Options{Addr: server.Addr})
	return client, func() {
		client.Close()
		server.Stop()
	}
}

// A call's true cost is known only afterwards, so it is charged an estimate first.
func ExampleLimiter_Charge() {
	client, stop := connect()
	defer stop()
	ctx := context.Background()
	tokens, _ := redislimit.New(client, "limit:tokens", ticker.Per(10_000, 24*time.Hour), 10_000)

	settle, err := tokens.Charge(ctx, 8000)
	if err != nil {
		fmt.Println(err)
		return
	}
	_, ok, _ := tokens.TryN(ctx, 5000)
	fmt.Println("room for 5,000 more:", ok)

	settle(700)
	_, ok, _ = tokens.TryN(ctx, 5000)
	fmt.Println("and once it is settled:", ok)
	// Output:
	// room for 5,000 more: false
	// and once it is settled: true
}

// Each tenant has a quota that all processes share.
func ExampleNewKeyed() {
	client, stop := connect()
	defer stop()
	quotas, _ := redislimit.NewKeyed(client, "limit:tenant:", func(tenant string) (ticker.Rate, int) {
		if tenant == "paying" {
			return ticker.Per(1000, time.Hour), 100
		}
		return ticker.Per(1, time.Hour), 1
	})

	for _, tenant := range []string{"free", "free", "paying", "paying"} {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		err := quotas.For(tenant).WaitN(ctx, 1)
		cancel()
		fmt.Println(tenant, err == nil)
	}
	// Output:
	// free true
	// free false
	// paying true
	// paying true
}
