package pool_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func customerOf(event string) string { return strings.Split(event, ":")[0] }

// Each customer's events are delivered in order, even across a retry.
func ExampleKeys_ordered() {
	p := must(pool.New(func(ctx context.Context, event string) error {
		if event == "acme:created" && pool.AttemptNumber(ctx) == 1 {
			return errors.New("connection reset")
		}
		return printJob(ctx, event)
	}, pool.Config[string]{Workers: 8, MaxAttempts: 3, Keys: pool.Keys[string]{Of: customerOf, Ordered: true}}))
	runAll(p, "acme:created", "acme:paid", "acme:shipped")
	// Output:
	// acme:created
	// acme:paid
	// acme:shipped
}

// Each tenant has a token quota of its own. A job is charged an estimate, and then its true cost.
func ExampleQuota_used() {
	type prompt struct {
		tenant         string
		estimate, used int
	}
	tokens := must(ticker.NewKeyed(func(string) (ticker.Rate, int) { return ticker.Per(1000, 24*time.Hour), 1000 }))
	p := must(pool.New(func(_ context.Context, job *prompt) error {
		job.used = 30 // from the response
		return nil
	}, pool.Config[*prompt]{
		Workers: 4,
		Keys:    pool.Keys[*prompt]{Of: func(job *prompt) string { return job.tenant }},
		Quotas: []pool.Quota[*prompt]{{
			For:  tokens.For,
			Cost: func(job *prompt) int { return job.estimate },
			Used: func(job *prompt, _ error) int { return job.used },
		}},
	}))
	for range 3 { // by their estimates alone, the second would wait most of a day
		fmt.Println(p.Do(bg, &prompt{tenant: "acme", estimate: 900, used: -1}))
	}
	must(p.Shutdown(bg))
	// Output:
	// <nil>
	// <nil>
	// <nil>
}

func ExamplePool_PauseKey() {
	p := must(pool.New(printJob, pool.Config[string]{Workers: 1, Keys: pool.Keys[string]{Of: customerOf}}))
	p.PauseKey("acme")
	check(p.Submit(bg, "acme:paid"))
	check(p.Do(bg, "globex:paid"))
	for key, s := range p.KeyStats() {
		fmt.Println(key, "has", s.Waiting, "waiting; paused:", s.Paused)
	}
	p.ResumeKey("acme")
	must(p.Shutdown(bg))
	// Output:
	// globex:paid
	// acme has 1 waiting; paused: true
	// acme:paid
}

func ExamplePool_RefreshKey() {
	var plan atomic.Value
	plan.Store(must(pool.ParseLimit("1/h")))
	p := must(pool.New(printJob, pool.Config[string]{Workers: 1, Keys: pool.Keys[string]{
		Of:    customerOf,
		Limit: func(string) pool.Limit { return plan.Load().(pool.Limit) },
	}}))
	check(p.Do(bg, "acme:at once"))
	check(p.Submit(bg, "acme:not in an hour"))

	plan.Store(must(pool.ParseLimit("100/s burst 20")))
	check(p.RefreshKey("acme"))
	must(p.Shutdown(bg))
	// Output:
	// acme:at once
	// acme:not in an hour
}
