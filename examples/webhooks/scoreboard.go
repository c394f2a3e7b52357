package main

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// A scoreboard counts what became of the events: a row each for the three troublemakers, and one for the rest.
type scoreboard struct {
	mu   sync.Mutex
	rows [4]row
}

type row struct {
	delivered, failed, refused, left int
	slowest                          time.Duration
}

func (s *scoreboard) update(e event, change func(*row)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.rows[map[string]int{flooding: 1, flaky: 2, down: 3}[e.Customer]])
}

func (s *scoreboard) refused(e event) { s.update(e, func(r *row) { r.refused++ }) }

func (s *scoreboard) ended(e event, err error) {
	s.update(e, func(r *row) {
		if err != nil {
			r.failed++
			return
		}
		r.delivered++
		r.slowest = max(r.slowest, time.Since(e.Raised))
	})
}

func (s *scoreboard) print(out io.Writer, left []event) {
	for _, e := range left {
		s.update(e, func(r *row) { r.left++ })
	}
	const format = "%-9v  %9v  %6v  %7v  %4v  %v\n"
	fmt.Fprintf(out, format, "customer", "delivered", "failed", "refused", "left", "slowest delivery")
	for i, name := range []string{fmt.Sprint(others, " others"), flooding, flaky, down} {
		r := s.rows[i]
		fmt.Fprintf(out, format, name, r.delivered, r.failed, r.refused, r.left, r.slowest.Round(time.Millisecond))
	}
}
