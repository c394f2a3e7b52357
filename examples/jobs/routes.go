package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/drip/drip/pool"
)

const maxJobSize = 64 << 10

// routes serves POST /jobs, whose body is the job.
func routes(p *pool.Pool[string]) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /jobs", func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, maxJobSize))
		job := strings.TrimSpace(string(body))
		if err != nil || job == "" || !utf8.ValidString(job) {
			http.Error(w, fmt.Sprintf("the body must be the job: 1 to %d bytes of UTF-8", maxJobSize), http.StatusBadRequest)
			return
		}
		switch err := p.TrySubmit(req.Context(), job); {
		case errors.Is(err, pool.ErrFull):
			w.Header().Set("Retry-After", fmt.Sprintf("%.0f", math.Max(1, math.Ceil(1/rate.PerSecond()))))
			http.Error(w, "the queue is full", http.StatusTooManyRequests)
		case err != nil:
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		default:
			w.WriteHeader(http.StatusAccepted)
			fmt.Fprintln(w, "queued")
		}
	})
	return mux
}
