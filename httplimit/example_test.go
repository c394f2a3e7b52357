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

func ExampleRetryAfter() {
	resp := &http.Response{Header: http.Header{"Retry-After": {"90"}}}
	fmt.Println(httplimit.RetryAfter(resp))
	// Output: 1m30s true
}

// The pool waits out each 429, and does not try the 404 again.
func ExampleCheck() {
	pages := http.NewServeMux()
	pages.HandleFunc("/here", func(http.ResponseWriter, *http.Request) {})
	limited, err := httplimit.NewHandler(pages, ticker.Per(50, time.Second), 1, nil)
	if err != nil {
		panic(err)
	}
	site := httptest.NewServer(limited)
	defer site.Close()

	p, err := pool.New(func(ctx context.Context, path string) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, site.URL+path, nil)
		if err != nil {
			return pool.Permanent(err)
		}
		resp, err := httplimit.Check(site.Client().Do(req))
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}, pool.Config[string]{Workers: 4, MaxAttempts: 3})
	if err != nil {
		panic(err)
	}
	for _, path := range []string{"/here", "/here", "/gone"} {
		fmt.Println(path, p.Do(context.Background(), path))
	}
	fmt.Println(p.Shutdown(context.Background()))
	// Output:
	// /here <nil>
	// /here <nil>
	// /gone HTTP 404 Not Found: "404 page not found"
	// [] <nil>
}

func ExampleStatusError() {
	site := httptest.NewServer(http.NotFoundHandler())
	defer site.Close()

	resp, err := httplimit.Check(site.Client().Get(site.URL))
	var status *httplimit.StatusError
	if errors.As(err, &status) {
		fmt.Printf("%d %s", status.StatusCode, status.Body)
	} else if err == nil {
		resp.Body.Close()
	}
	// Output: 404 404 page not found
}
