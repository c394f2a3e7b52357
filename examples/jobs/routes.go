package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/drip/drip/contrib/sqlitestore"
	"github.com/drip/drip/pool"
)

const maxJobSize = 64 << 10

// routes serves POST /jobs, whose body is the job, and GET /failed.
func routes(p *pool.Pool[string], queue *sqlitestore.Queue) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /jobs", func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, maxJobSize))
		job := strings.TrimSpace(string(body))
		if err != nil || job == "" || !utf8.ValidString(job) {
			http.Error(w, fmt.Sprintf("the body must be the job: 1 to %d bytes of UTF-8", maxJobSize), http.StatusBadRequest)
			return
		}
		delay, err := time.ParseDuration(cmp.Or(req.URL.Query().Get("in"), "0"))
		if err != nil {
			http.Error(w, "in must be a delay, such as 90s or 2h", http.StatusBadRequest)
			return
		}
		switch err := p.TrySubmitAt(req.Context(), job, time.Now().Add(delay)); {
		case errors.Is(err, pool.ErrFull):
			w.Header().Set("Retry-After", fmt.Sprintf("%.0f", math.Max(1, math.Ceil(1/rate.PerSecond()))))
			http.Error(w, "the queue is full", http.StatusTooManyRequests)
		case err != nil: // the pool has stopped, or has logged that the disk is failing
			http.Error(w, "the job was not taken", http.StatusServiceUnavailable)
		default:
			w.WriteHeader(http.StatusAccepted)
			fmt.Fprintln(w, "queued")
		}
	})
	mux.HandleFunc("GET /failed", func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		for f, err := range queue.Failed(req.Context()) {
			if err != nil {
				http.Error(w, "the failed jobs cannot be read", http.StatusInternalServerError)
				return
			}
			fmt.Fprintf(w, "%s %s %q\n", f.At.Format(time.RFC3339), f.Job, f.Err)
		}
	})
	return mux
}
