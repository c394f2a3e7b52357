package ticker_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/drip/drip/ticker"
)

func ExampleCharger() {
	tokens, err := ticker.NewWindow(10_000, time.Minute)
	if err != nil {
		log.Fatal(err)
	}
	settle, err := tokens.Charge(context.Background(), 8000) // the most that the call can cost
	if err != nil {
		log.Fatal(err)
	}
	_, ok := tokens.TryN(5000)
	fmt.Println(ok)

	settle(300) // what it did cost
	_, ok = tokens.TryN(5000)
	fmt.Println(ok)
	// Output:
	// false
	// true
}

func ExampleMeter_Hold() {
	m, err := ticker.NewMeter(ticker.Per(100, time.Second), 10)
	if err != nil {
		log.Fatal(err)
	}
	m.Hold(time.Hour) // the server said "Retry-After: 3600"
	wait, ok := m.TryN(1)
	fmt.Println(wait.Round(time.Minute), ok)
	// Output: 1h0m0s false
}

func ExampleMeter_Remaining() {
	m, err := ticker.NewMeter(ticker.Per(1, time.Hour), 5)
	if err != nil {
		log.Fatal(err)
	}
	m.TryN(2)
	n, full := m.Remaining()
	fmt.Println(n, "left, and all 5 in", full.Round(time.Minute))
	// Output: 3 left, and all 5 in 2h0m0s
}

func ExampleKeyed() {
	logins, err := ticker.NewKeyed(func(user string) (ticker.Rate, int) {
		if user == "monitor" {
			return ticker.Unlimited(), 1
		}
		return ticker.Per(1, time.Minute), 2
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, user := range []string{"ann", "bob", "monitor"} {
		fmt.Println(user, logins.Allow(user), logins.Allow(user), logins.Allow(user))
	}
	// Output:
	// ann true true false
	// bob true true false
	// monitor true true true
}

func ExampleKeyed_For() {
	tokens, err := ticker.NewKeyed(func(string) (ticker.Rate, int) { return ticker.Per(1000, time.Hour), 1000 })
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, tenant := range []string{"heavy", "heavy", "light"} {
		fmt.Println(tenant, tokens.For(tenant).WaitN(ctx, 800) == nil)
	}
	// Output:
	// heavy true
	// heavy false
	// light true
}
