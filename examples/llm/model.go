package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/drip/drip/ticker"
)

// What the model's provider allows the account.
var accountRequests, accountTokens = ticker.Per(200, time.Second), ticker.Per(10_000, time.Second)

const requestBurst, tokenBurst = 40, 4000

type request struct {
	Tenant    string
	Prompt    string
	MaxTokens int // in the answer
}

type answer struct {
	Text        string
	TotalTokens int // in the prompt and the answer
}

func countTokens(text string) int { return len(strings.Fields(text)) }

// A model stands for the provider. It refuses what is over the account's limits, and keeps the bill.
type model struct {
	requests, tokens *ticker.Meter

	mu   sync.Mutex
	bill map[string]usage
}

type usage struct{ answered, tokens, refused int }

func newModel() (*model, error) {
	requests, err := ticker.NewMeter(accountRequests, requestBurst)
	if err != nil {
		return nil, err
	}
	tokens, err := ticker.NewMeter(accountTokens, tokenBurst)
	return &model{requests: requests, tokens: tokens, bill: map[string]usage{}}, err
}

func (m *model) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var r request
	if err := json.NewDecoder(req.Body).Decode(&r); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	a := answer{Text: strings.Repeat("word ", max(r.MaxTokens/5, 0))} // answers are far shorter than they may be
	a.TotalTokens = countTokens(r.Prompt) + countTokens(a.Text)
	if wait, ok := m.charge(r.Tenant, a.TotalTokens); !ok {
		w.Header().Set("Retry-After-Ms", strconv.FormatInt(wait.Milliseconds()+1, 10))
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	time.Sleep(20 * time.Millisecond)
	_ = json.NewEncoder(w).Encode(a) // it fails only if the caller has gone
}

func (m *model) charge(tenant string, tokens int) (wait time.Duration, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if wait, ok = m.requests.TryN(1); ok {
		wait, ok = m.tokens.TryN(tokens)
	}
	u := m.bill[tenant]
	if ok {
		u.answered++
		u.tokens += tokens
	} else {
		u.refused++
	}
	m.bill[tenant] = u
	return wait, ok
}

func (m *model) printBill(out io.Writer, left []*call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	total, waiting := 0, map[string]int{}
	for _, u := range m.bill {
		total += u.tokens
	}
	for _, c := range left {
		waiting[c.Tenant]++
	}
	const format = "%-8v  %-9v  %8v  %6v  %5v  %7v  %4v\n"
	fmt.Fprintf(out, format, "tenant", "plan", "answered", "tokens", "share", "refused", "left")
	for _, t := range tenants {
		u := m.bill[t.name]
		fmt.Fprintf(out, format, t.name, t.plan, u.answered, u.tokens, fmt.Sprint(100*u.tokens/max(total, 1), "%"), u.refused, waiting[t.name])
	}
	fmt.Fprintf(out, "The account allows %v tokens, and %d were used.\n", accountTokens, total)
}
