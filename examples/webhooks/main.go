// Webhooks delivers events for twenty tenants through one pool. One tenant
// floods it and one has an endpoint that is down, and the others stay on time.
// It serves the endpoints itself, on loopback, and takes three seconds.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

const (
	flooding, down = "flooding", "down"
	tenants        = 20
	rounds         = 6 // in each, every tenant has one event, and the flooding one has 500
	roundEvery     = 500 * time.Millisecond
)

type event struct {
	tenant string
	raised time.Time
}

func main() {
	server := httptest.NewServer(http.HandlerFunc(endpoint))
	err := run(os.Stdout, server.Client(), server.URL)
	server.Close()
	if err != nil {
		log.Fatal(err)
	}
}

// endpoint stands for the tenants' servers. The one that is down is also slow to say so.
func endpoint(w http.ResponseWriter, req *http.Request) {
	if req.URL.Path == "/"+down {
		time.Sleep(400 * time.Millisecond)
		w.WriteHeader(http.StatusBadGateway)
	}
}

func run(out io.Writer, client *http.Client, url string) error {
	var score scoreboard
	p, err := pool.New(func(ctx context.Context, e event) error {
		return deliver(ctx, client, url+"/"+e.tenant)
	}, pool.Config[event]{
		Workers:     8,
		Limit:       pool.TokenBucket(ticker.Per(200, time.Second), tenants),
		Timeout:     time.Second,
		MaxAttempts: 2,
		Backoff:     func(event, int, error) time.Duration { return 250 * time.Millisecond },
		Keys: pool.Keys[event]{
			Of:       func(e event) string { return e.tenant },
			Limit:    func(string) pool.Limit { return pool.LeakyBucket(ticker.Per(20, time.Second)) },
			Workers:  2,  // so a slow endpoint cannot take all the workers
			Capacity: 50, // so a flood cannot take all the room
		},
		OnDone: score.ended,
	})
	if err != nil {
		return err
	}

	for range rounds {
		for _, tenant := range round() {
			e := event{tenant, time.Now()}
			if err := p.TrySubmit(context.Background(), e); errors.Is(err, pool.ErrKeyFull) {
				score.refused(e)
			} else if err != nil {
				return err
			}
		}
		time.Sleep(roundEvery)
	}
	left, err := p.Stop(context.Background())
	score.print(out, left)
	return err
}

// round returns the tenant of each event in one round. The troublemakers go first.
func round() []string {
	var events []string
	for range 500 {
		events = append(events, flooding)
	}
	events = append(events, down)
	for i := range tenants - 2 {
		events = append(events, fmt.Sprint("tenant-", i))
	}
	return events
}

func deliver(ctx context.Context, client *http.Client, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return pool.Permanent(err)
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch failure := errors.New(resp.Status); {
	case resp.StatusCode == http.StatusTooManyRequests:
		wait, _ := httplimit.RetryAfter(resp)
		return pool.Throttled(failure, min(wait, time.Minute)) // holds this tenant alone
	case resp.StatusCode >= 500:
		return failure
	case resp.StatusCode >= 400:
		return pool.Permanent(failure)
	}
	return nil
}
