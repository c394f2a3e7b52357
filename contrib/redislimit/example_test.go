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

// All processes together may make 25,000 calls a day, from midnight Pacific.
func ExampleNewCalendar() {
	client, stop := connect()
	defer stop()
	pacific, _ := time.LoadLocation("America/Los_Angeles")

	daily, _ := redislimit.NewCalendar(client, "limit:daily", 25_000, ticker.Daily(pacific))

	_, expires, err := daily.ChargeUntil(context.Background(), 1)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("this permit counts until", expires.In(pacific).Round(time.Minute).Format(time.Kitchen))
	fmt.Println(daily.WaitN(context.Background(), 30_000))
	// Output:
	// this permit counts until 12:00AM
	// drip: more permits than the limit ever allows at once: asked for 30000, at most 25000
}

// All processes together may run one export at a time for each customer.
func ExampleNewSlots() {
	client, stop := connect()
	defer stop()
	exports, _ := redislimit.NewSlots(client, "limit:exports:", func(string) int { return 1 })

	lost, release, err := exports.Acquire(context.Background(), "acme", 1)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer release()

	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
	defer cancel()
	_, _, err = exports.Acquire(ctx, "acme", 1)
	fmt.Println("a second export:", err)

	select {
	case <-lost:
		fmt.Println("the first must stop, since its lease could not be renewed")
	default:
		fmt.Println("the first may go on")
	}
	// Output:
	// a second export: context deadline exceeded
	// the first may go on
}
