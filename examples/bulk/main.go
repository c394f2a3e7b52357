// Bulk feeds 5,000 documents to a search index that takes ten calls a second, of
// up to 200 documents each. The index answers for each document on its own: some
// it is too busy for, and those alone are sent again; a few it rejects for good.
//
// It serves the index itself, on loopback, and takes three seconds. It prints
// each document that was rejected, and a count of what became of them all.
package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/drip/drip/examples/internal/progress"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func main() {
	log.SetFlags(0)
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	server := httptest.NewServer(newIndex())
	err := run(ctx, os.Stdout, client{server.Client(), server.URL}, sampleDocuments(5000))
	server.Close()
	release()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, c client, docs []document) error {
	bar := progress.New(len(docs), nil)
	p, err := pool.NewBatched(c.send, pool.BatchConfig[document]{
		MaxSize: maxDocuments,
		MaxWait: 50 * time.Millisecond,
	}, pool.Config[document]{
		Workers:     4,
		Limit:       pool.LeakyBucket(ticker.Per(10, time.Second)), // one permit for each batch
		Timeout:     time.Second,
		MaxAttempts: 5,
		OnDone: func(d document, err error) {
			if err == nil {
				bar.Count()
				return
			}
			bar.Done(func() { fmt.Fprintf(out, "document %d: %v\n", d.ID, err) })
		},
	})
	if err != nil {
		return err
	}

	hide := bar.Show()
	// Submit waits for room, so the input is read no faster than the index takes it.
	for i := 0; i < len(docs) && err == nil; i++ {
		err = p.Submit(ctx, docs[i])
	}
	if err == nil {
		err = p.WaitIdle(ctx)
	}
	_, stopErr := p.Stop(context.Background()) // after Ctrl-C, the calls under way may finish
	hide()

	s := p.Stats()
	fmt.Fprintf(out, "%d indexed, %d failed and %d left, after %d retries\n", s.Succeeded, s.Failed, int64(len(docs))-s.Succeeded-s.Failed, s.Retried)
	if err != nil {
		return fmt.Errorf("stopped early: %w", cmp.Or(context.Cause(ctx), err))
	}
	return stopErr
}

type client struct {
	http *http.Client
	url  string
}

// send makes one call. A plain error is every document's, and PerJob gives each its own.
func (c client) send(ctx context.Context, docs []document) error {
	body, err := json.Marshal(docs)
	if err != nil {
		return pool.Permanent(err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return pool.Permanent(err)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if err := (result{resp.StatusCode, resp.Status}).err(); err != nil {
		return err
	}
	var results []result
	if err := json.NewDecoder(resp.Body).Decode(&results); err != nil {
		return err
	}
	errs := make([]error, len(results))
	for i, r := range results {
		errs[i] = r.err()
	}
	return pool.PerJob(errs)
}

func (r result) err() error {
	switch {
	case r.Status == http.StatusTooManyRequests || r.Status >= 500:
		return errors.New(r.Reason)
	case r.Status >= 400:
		return pool.Permanent(errors.New(r.Reason))
	}
	return nil
}
