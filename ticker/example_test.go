package ticker_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/drip/drip/ticker"
)

func ExampleParseRate() {
	for _, text := range []string{"600 RPM", "0.5/s", "5000 per hour", "100"} {
		if r, err := ticker.ParseRate(text); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(r)
		}
	}
	// Output:
	// 10/s
	// 30/min
	// 5000/h
	// drip: invalid rate: got "100", want a unit of time, as a number alone is ambiguous: "100/s", "100/min" or "100/h"
}

func ExampleTokenBucket() {
	b, err := ticker.NewTokenBucket(ticker.Per(1, time.Minute), 3)
	if err != nil {
		log.Fatal(err)
	}
	defer b.Stop()
	<-b.C() // which can be one case of a select
	fmt.Println(b.Allow(), b.Allow(), b.Allow())
	// Output: true true false
}

func ExampleMeter_WaitN() {
	m, err := ticker.NewMeter(ticker.Per(1000, time.Hour), 100)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(m.WaitN(context.Background(), 100))
	fmt.Println(m.WaitN(context.Background(), 101))
	// Output:
	// <nil>
	// drip: more permits than the limit ever allows at once: asked for 101, at most 100
}

func ExampleMeter_Adjust() {
	m, err := ticker.NewMeter(ticker.Per(10, time.Hour), 10)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(m.TryN(10))
	m.Adjust(19) // the call turned out to cost 29
	wait, ok := m.TryN(1)
	fmt.Println(wait.Round(time.Minute), ok)
	// Output:
	// 0s true
	// 2h0m0s false
}

func ExampleWindow() {
	w, err := ticker.NewWindow(2, time.Hour)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(w.Allow(), w.Allow())
	wait, ok := w.TryN(1) // a bucket of 2/h would say half an hour
	fmt.Println(wait.Round(time.Minute), ok)
	// Output:
	// true true
	// 1h0m0s false
}
