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

const (
	requestBurst, tokenBurst = 40, 4000
	accountStreams           = 2 // at once
)

const streamedWordEvery = 5 * time.Millisecond

type request struct {
	Tenant    string
	Prompt    string
	MaxTokens int // in the answer
	Stream    bool
}

// An answer comes whole, or if it is streamed, as many parts.
type answer struct {
	Text        string
	Last        bool
	TotalTokens int // in the prompt and all of the answer; only the last part has it
}

func countTokens(text string) int { return len(strings.Fields(text)) }

// A model stands for the provider. It refuses what is over the account's limits, and keeps the bill.
type model struct {
	requests, tokens *ticker.Meter

	mu      sync.Mutex
	streams int
	bill    map[string]usage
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
	words := max(r.MaxTokens/5, 0) // answers are far shorter than they may be
	last := answer{Last: true, TotalTokens: countTokens(r.Prompt) + words}
	if wait, ok := m.charge(r, last.TotalTokens); !ok {
		w.Header().Set("Retry-After-Ms", strconv.FormatInt(wait.Milliseconds()+1, 10))
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	if r.Stream {
		m.stream(w, words)
	} else {
		time.Sleep(20 * time.Millisecond)
		last.Text = strings.Repeat("word ", words)
	}
	_ = json.NewEncoder(w).Encode(last) // it fails only if the caller has gone
}

// stream sends one word at a time, and then frees the stream that charge took.
func (m *model) stream(w http.ResponseWriter, words int) {
	for range words {
		time.Sleep(streamedWordEvery)
		if json.NewEncoder(w).Encode(answer{Text: "word "}) != nil || http.NewResponseController(w).Flush() != nil {
			break
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.streams--
}

func (m *model) charge(r request, tokens int) (wait time.Duration, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !r.Stream || m.streams < accountStreams {
		wait, ok = m.requests.TryN(1)
	}
	if ok {
		wait, ok = m.tokens.TryN(tokens)
	}
	if ok && r.Stream {
		m.streams++
	}
	u := m.bill[r.Tenant]
	if ok {
		u.answered++
		u.tokens += tokens
	} else {
		u.refused++
	}
	m.bill[r.Tenant] = u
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
	const format = "%-8v  %-9v  %6v  %8v  %6v  %5v  %7v  %4v\n"
	fmt.Fprintf(out, format, "tenant", "plan", "weight", "answered", "tokens", "share", "refused", "left")
	for _, t := range tenants {
		u := m.bill[t.name]
		fmt.Fprintf(out, format, t.name, t.plan, t.weight, u.answered, u.tokens, fmt.Sprint(100*u.tokens/max(total, 1), "%"), u.refused, waiting[t.name])
	}
	fmt.Fprintf(out, "The account allows %v tokens, and %d were used.\n", accountTokens, total)
}
