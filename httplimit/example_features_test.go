package httplimit_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

// This server throttles with a 400, and gives the reason only in the body.
func ExampleVerdict() {
	var requests atomic.Int64
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			http.Error(w, `{"error": "throttled"}`, http.StatusBadRequest)
		}
	}))
	defer site.Close()

	transport, err := httplimit.NewTransport(httplimit.Config{
		Rate: ticker.Per(100, time.Second),
		Classify: func(_ *http.Response, body []byte, v httplimit.Verdict) httplimit.Verdict {
			if bytes.Contains(body, []byte(`"throttled"`)) {
				return httplimit.Verdict{Refused: true, Retry: true, Wait: 20 * time.Millisecond}
			}
			return v
		},
		OnHold: func(_ *http.Request, d time.Duration) { fmt.Println("held for", d) },
	})
	if err != nil {
		panic(err)
	}
	printStatus(&http.Client{Transport: transport}, site.URL)
	// Output:
	// held for 20ms
	// 200 OK
}

func ExampleConfig_spread() {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-RateLimit-Remaining", "599")
		w.Header().Set("X-RateLimit-Reset", "3600")
	}))
	defer site.Close()

	transport, err := httplimit.NewTransport(httplimit.Config{Rate: ticker.Per(100, time.Second), Spread: true})
	if err != nil {
		panic(err)
	}
	printStatus(&http.Client{Transport: transport}, site.URL)
	fmt.Printf("%.0f a minute\n", 60*transport.Rate(site.Listener.Addr().String()).PerSecond())
	// Output:
	// 200 OK
	// 10 a minute
}

// Four callers share two slots, so the server never has more than two requests at once.
func ExampleConfig_slots() {
	var underWay atomic.Int64
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		defer underWay.Add(-1)
		if underWay.Add(1) > 2 {
			http.Error(w, "too many at once", http.StatusConflict)
		}
		time.Sleep(5 * time.Millisecond)
	}))
	defer site.Close()

	slots, err := ticker.NewSlots(func(string) int { return 2 })
	if err != nil {
		panic(err)
	}
	transport, err := httplimit.NewTransport(httplimit.Config{Rate: ticker.Unlimited(), Slots: slots})
	if err != nil {
		panic(err)
	}
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() { printStatus(&http.Client{Transport: transport}, site.URL) })
	}
	callers.Wait()
	// Output:
	// 200 OK
	// 200 OK
	// 200 OK
	// 200 OK
}

func ExampleHeldError() {
	site := limitedSite(time.Hour)
	defer site.Close()

	transport, err := httplimit.NewTransport(httplimit.Config{Rate: ticker.Per(100, time.Second)})
	if err != nil {
		panic(err)
	}
	client := &http.Client{Transport: transport}
	printStatus(client, site.URL)
	printStatus(client, site.URL)

	resp, err := client.Get(site.URL)
	var held *httplimit.HeldError
	if errors.As(err, &held) {
		fmt.Println("not sent: come back in", time.Until(held.Until).Round(time.Hour))
	} else if err == nil {
		resp.Body.Close()
	}
	// Output:
	// 200 OK
	// 429 Too Many Requests
	// not sent: come back in 1h0m0s
}

func ExampleNewPlanHandler() {
	plan := func(apiKey string) (ticker.Rate, int) {
		if apiKey == "paid" {
			return ticker.Per(100, time.Second), 50
		}
		return ticker.Per(1, time.Minute), 3
	}
	apiKey := func(req *http.Request) string { return req.Header.Get("X-Api-Key") }
	limited, err := httplimit.NewPlanHandler(http.NotFoundHandler(), plan, apiKey)
	if err != nil {
		panic(err)
	}
	for _, key := range []string{"paid", "free"} {
		req, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		req.Header.Set("X-Api-Key", key)
		limited.ServeHTTP(w, req)
		fmt.Println(w.Header().Get("RateLimit-Policy"), w.Header().Get("RateLimit"))
	}
	// Output:
	// "token-bucket";q=100;w=1 "token-bucket";r=49;t=0
	// "token-bucket";q=1;w=60 "token-bucket";r=2;t=60
}

func ExampleClientKey() {
	fmt.Println(httplimit.ClientKey("203.0.113.7:51234"))
	fmt.Println(httplimit.ClientKey("::ffff:203.0.113.7"))
	fmt.Println(httplimit.ClientKey("[2001:db8::1]:443"))
	fmt.Println(httplimit.ClientKey("198.51.100.1, 203.0.113.7"))
	// Output:
	// 203.0.113.7
	// 203.0.113.7
	// 2001:db8::/64
	// 203.0.113.7
}
