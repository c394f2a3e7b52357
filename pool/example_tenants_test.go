package pool_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

// While both have jobs waiting, the paid plan gets three turns for each of the trial's.
func ExampleKeys_weight() {
	turns := map[string]int{}
	p := must(pool.New(func(_ context.Context, plan string) error {
		if turns["paid"]+turns["trial"] < 40 {
			turns[plan]++
		}
		return nil
	}, pool.Config[string]{Workers: 1, Keys: pool.Keys[string]{
		Of:     func(plan string) string { return plan },
		Weight: func(plan string) int { return map[string]int{"paid": 3, "trial": 1}[plan] },
	}}))
	runAll(p, slices.Repeat([]string{"trial", "paid"}, 100)...)
	fmt.Println("the first 40 turns:", turns)
	// Output: the first 40 turns: map[paid:30 trial:10]
}

// Every customer's jobs go to one vendor, so when it refuses one, all of them wait.
func ExampleKeys_sharedServer() {
	p := must(pool.New(func(_ context.Context, job string) error {
		fmt.Println("trying", job)
		return pool.Throttled(errors.New("429"), time.Hour)
	}, pool.Config[string]{Workers: 1, Keys: pool.Keys[string]{Of: customerOf, SharedServer: true}}))
	must(p.SubmitAll(bg, []string{"acme:paid", "globex:paid"}))

	deadline, cancel := context.WithTimeout(bg, time.Minute)
	defer cancel()
	left, _ := p.Shutdown(deadline)
	fmt.Println("left:", left)
	// Output:
	// trying acme:paid
	// left: [acme:paid globex:paid]
}

// A customer's endpoint asks for an hour's wait, and then they say that it is mended.
func ExamplePool_ResetKey() {
	var mended atomic.Bool
	p := must(pool.New(func(ctx context.Context, event string) error {
		if !mended.Load() {
			return pool.Throttled(errors.New("429"), time.Hour)
		}
		return printJob(ctx, event)
	}, pool.Config[string]{Workers: 1, Keys: pool.Keys[string]{Of: customerOf}}))
	deadline, cancel := context.WithTimeout(bg, time.Minute)
	defer cancel()
	fmt.Println("delivered:", p.Do(deadline, "acme:created") == nil)
	check(p.Submit(bg, "acme:paid"))

	mended.Store(true)
	p.ResetKey("acme")
	must(p.Shutdown(deadline))
	// Output:
	// delivered: false
	// acme:paid
}
