package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync/atomic"

	"github.com/drip/drip/pool"
)

const everyoneElse = "*"

// plans holds the last good contents of a file of customers' limits.
type plans struct {
	path   string
	seen   []byte                                // what the file last held, good or bad
	limits atomic.Pointer[map[string]pool.Limit] // the pool may ask from any goroutine
}

func (p *plans) limit(customer string) pool.Limit {
	limits := *p.limits.Load()
	if l, ok := limits[customer]; ok {
		return l
	}
	return limits[everyoneElse]
}

// reload takes the whole file or none of it. It reports a bad file once, until that is saved differently.
func (p *plans) reload() (changed bool, err error) {
	text, err := os.ReadFile(p.path)
	if err != nil {
		return false, err
	}
	if p.seen != nil && bytes.Equal(text, p.seen) {
		return false, nil
	}
	p.seen = text
	limits, err := parsePlans(text)
	if err != nil {
		return false, fmt.Errorf("%s: %w", p.path, err)
	}
	p.limits.Store(&limits)
	log.Print("plans: ", p)
	return true, nil
}

// String returns the plans as a file would have them.
func (p *plans) String() string {
	text, _ := json.Marshal(p.limits.Load()) // a limit that was read can be written
	return string(text)
}

func parsePlans(text []byte) (map[string]pool.Limit, error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff")) // some editors start a file with this mark
	if err, syntax := json.Unmarshal(text, new(json.RawMessage)), new(json.SyntaxError); errors.As(err, &syntax) {
		return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), err)
	}
	// Decoding into a map would silently keep the last of a customer's plans, so they are read one by one.
	d := json.NewDecoder(bytes.NewReader(text))
	if first, err := d.Token(); err != nil || first != json.Delim('{') {
		return nil, errors.New(`want an object, such as {"*": "20/s"}`)
	}
	limits := map[string]pool.Limit{}
	for d.More() {
		key, err := d.Token()
		if err != nil {
			return nil, err
		}
		name := fmt.Sprint(key)
		var l pool.Limit
		if err := d.Decode(&l); err != nil {
			return nil, fmt.Errorf("the plan for %q: %w", name, err)
		}
		if l == (pool.Limit{}) { // which would have the pool refuse all of the customer's events
			return nil, fmt.Errorf(`the plan for %q: want a rate, or "unlimited"`, name)
		}
		customer := strings.ToLower(strings.TrimSpace(name))
		if _, ok := limits[customer]; ok {
			return nil, fmt.Errorf("%q has two plans", customer)
		}
		limits[customer] = l
	}
	if _, ok := limits[everyoneElse]; !ok {
		return nil, fmt.Errorf("there is no plan for %q, the customers that are not named", everyoneElse)
	}
	return limits, nil
}
