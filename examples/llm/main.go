// LLM is a gateway that shares one account with a language model among four
// tenants. The account limits requests and tokens, and a tenant may have a limit
// on tokens of its own. A call is charged for the longest answer that it could
// get, and the charge is put right when the answer comes.
//
// It serves the model itself, on loopback, and runs for three seconds. Try
// -tokens 30000/s, which is more than the account allows, to see refusals.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

const (
	runFor    = 3 * time.Second
	maxAnswer = 200 // tokens
)

var tokenRate = accountTokens

// A tenant sends all of its calls at the start.
type tenant struct {
	name         string
	plan         ticker.Rate // of tokens
	calls, words int         // words in each prompt
}

var tenants = []tenant{
	{"books", ticker.Unlimited(), 200, 400},
	{"tweets", ticker.Unlimited(), 500, 20},
	{"trial", ticker.Per(500, time.Second), 200, 60},
	{"helpdesk", ticker.Unlimited(), 5, 60},
}

// A call is one job. It is a pointer in the pool, so that the handler can leave its true cost.
type call struct {
	request
	used int // tokens, or -1 if the last attempt did not say
}

func (c *call) estimate() int { return countTokens(c.Prompt) + c.MaxTokens }

func main() {
	log.SetFlags(0)
	flag.TextVar(&tokenRate, "tokens", tokenRate, "`rate` at which the gateway spends tokens")
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	m, err := newModel()
	if err != nil {
		log.Fatal(err)
	}
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	server := httptest.NewServer(m)
	log.Printf("Spending %v tokens for %v.", tokenRate, runFor)
	left, err := run(ctx, client{server.Client(), server.URL})
	server.Close()
	release()
	if err != nil {
		log.Fatal(err)
	}
	m.printBill(os.Stdout, left)
}

// run returns the calls that there was no time for.
func run(ctx context.Context, c client) (left []*call, err error) {
	p, err := newGateway(c)
	if err != nil {
		return nil, err
	}
	for _, t := range tenants {
		for i := 0; i < t.calls && err == nil; i++ {
			err = p.TrySubmit(context.Background(), &call{request: request{t.name, strings.Repeat("word ", t.words), maxAnswer}})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, runFor)
	defer cancel()
	_ = p.WaitIdle(ctx)                           // either way, it is time to stop
	left, stopErr := p.Stop(context.Background()) // Timeout bounds this wait
	return left, errors.Join(err, stopErr)
}

func newGateway(c client) (*pool.Pool[*call], error) {
	// The bursts are half the account's, since calls can bunch up on their way there.
	shared, err := ticker.NewMeter(tokenRate, tokenBurst/2)
	if err != nil {
		return nil, err
	}
	plans := map[string]ticker.Rate{}
	for _, t := range tenants {
		plans[t.name] = t.plan
	}
	own, err := ticker.NewKeyed(func(tenant string) (ticker.Rate, int) { return plans[tenant], 2 * maxAnswer })
	if err != nil {
		return nil, err
	}
	used := func(c *call, _ error) int { return c.used }
	return pool.New(c.complete, pool.Config[*call]{
		Workers:     16,
		Limit:       pool.TokenBucket(accountRequests, requestBurst/2),
		Timeout:     time.Second,
		MaxAttempts: 3,
		Keys:        pool.Keys[*call]{Of: func(c *call) string { return c.Tenant }},
		Quotas: []pool.Quota[*call]{
			{For: own.For, Cost: (*call).estimate, Used: used},
			{Limiter: shared, Cost: (*call).estimate, Used: used},
		},
		OnDone: func(c *call, err error) {
			if err != nil {
				log.Printf("a call for %s failed: %v", c.Tenant, err)
			}
		},
	})
}

type client struct {
	http *http.Client
	url  string
}

func (cl client) complete(ctx context.Context, c *call) error {
	c.used = -1 // if no answer comes, the model may still have spent the estimate
	body, err := json.Marshal(c.request)
	if err != nil {
		return pool.Permanent(err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, cl.url, bytes.NewReader(body))
	if err != nil {
		return pool.Permanent(err)
	}
	resp, err := cl.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch failure := errors.New(resp.Status); {
	case resp.StatusCode == http.StatusTooManyRequests:
		c.used = 0
		wait, _ := httplimit.RetryAfter(resp)
		return pool.Requeue(pool.Throttled(failure, wait), 0) // the tenant waits, and the call keeps its attempts
	case resp.StatusCode >= 500:
		return failure
	case resp.StatusCode >= 400:
		return pool.Permanent(failure)
	}
	var a answer
	if err := json.NewDecoder(resp.Body).Decode(&a); err != nil {
		return err
	}
	c.used = a.TotalTokens
	return nil
}
