package httplimit_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// limitedSite starts a server that allows each client one request in the given span.
func limitedSite(span time.Duration) *httptest.Server {
	h, err := httplimit.NewHandler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), ticker.Per(1, span), 1, nil)
	if err != nil {
		panic(err)
	}
	return httptest.NewServer(h)
}

func printStatus(client *http.Client, url string) {
	resp, err := client.Get(url)
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
}

func ExampleNewTransport() {
	site := limitedSite(20 * time.Millisecond)
	defer site.Close()

	// The rate is too high for this site, so its 429s are waited out and retried.
	transport, err := httplimit.NewTransport(httplimit.Config{Rate: ticker.Per(500, time.Second), Adaptive: true})
	if err != nil {
		panic(err)
	}
	client := &http.Client{Transport: transport}
	for range 3 {
		printStatus(client, site.URL)
	}
	// Output:
	// 200 OK
	// 200 OK
	// 200 OK
}

func ExampleNewHandler() {
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	limited, err := httplimit.NewHandler(hello, ticker.Per(1, time.Minute), 2, nil)
	if err != nil {
		panic(err)
	}
	site := httptest.NewServer(limited)
	defer site.Close()
	for range 3 {
		printStatus(site.Client(), site.URL)
	}
	// Output:
	// 200 OK
	// 200 OK
	// 429 Too Many Requests
}

// A handler that makes its own calls passes the server's wait on to its pool.
func ExampleRetryAfter() {
	site := limitedSite(20 * time.Millisecond)
	defer site.Close()

	p, err := pool.New(func(ctx context.Context, url string) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return pool.Permanent(err)
		}
		resp, err := site.Client().Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode == http.StatusTooManyRequests {
			wait, _ := httplimit.RetryAfter(resp) // with none named, the pool's backoff still applies
			return pool.Throttled(errors.New(resp.Status), wait)
		}
		return nil
	}, pool.Config[string]{Workers: 1, MaxAttempts: 3})
	if err != nil {
		panic(err)
	}
	fmt.Println(p.Do(context.Background(), site.URL))
	fmt.Println(p.Do(context.Background(), site.URL))
	fmt.Println(p.Shutdown(context.Background()))
	// Output:
	// <nil>
	// <nil>
	// [] <nil>
}
