// Fetch gets a list of URLs no faster than a set rate.
//
//	fetch [flags] FILE   the URLs in FILE, one a line
//	fetch [flags] -      the URLs on standard input
//	fetch [flags]        pages from a built-in site that allows 20 a second
//
// It prints a line for each URL: its status, "failed", or after Ctrl-C
// "unfetched". It exits with 1 unless every line of the input was fetched.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/drip/drip/examples/internal/progress"
	"github.com/drip/drip/pool"
)

var (
	rate     = siteRate
	burst    = flag.Int("burst", 1, "requests that may start at once after a lull")
	workers  = flag.Int("workers", 8, "most requests at a time")
	timeout  = flag.Duration("timeout", 30*time.Second, "limit on the time for one URL")
	adaptive = flag.Bool("adaptive", false, "treat -rate as a ceiling: find each host's limit, and retry refusals")
)

// grace is how long requests under way have to finish after Ctrl-C.
const grace = time.Second

func main() {
	log.SetFlags(0)
	flag.TextVar(&rate, "rate", rate, "`rate` of requests, such as 100/s or \"5000 per hour\"")
	flag.Usage = func() {
		log.Print("usage: fetch [flags] [FILE | -]")
		flag.PrintDefaults()
	}
	if flag.Parse(); flag.NArg() > 1 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func run(input string) error {
	if input == "" {
		site, urls, err := startSite()
		if err != nil {
			return err
		}
		defer site.Close()
		return fetchAll(urls)
	}
	urls, bad, err := readURLs(input)
	if err != nil {
		return err
	}
	if err = fetchAll(urls); bad > 0 {
		return errors.Join(err, fmt.Errorf("%d bad lines were skipped", bad))
	}
	return err
}

// A page is one job.
type page struct {
	url    string
	status int
}

func fetchAll(urls []string) error {
	interrupted, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer release()
	c, err := newClient()
	if err != nil {
		return err
	}

	bar, start := progress.New(len(urls), nil), time.Now()
	p, err := pool.New(c.fetch, pool.Config[*page]{
		Workers:  *workers,
		Capacity: len(urls),
		Limit:    pool.TokenBucket(rate, *burst),
		Timeout:  *timeout,
		OnDone:   func(pg *page, err error) { bar.Done(func() { report(pg, err) }) },
	})
	if err != nil {
		return err
	}
	for _, url := range urls {
		if err := p.Submit(context.Background(), &page{url: url}); err != nil {
			return err
		}
	}

	hide := bar.Show()
	_ = p.WaitIdle(interrupted) // either way, it is time to stop
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	left, _ := p.Stop(ctx) // a request that is cut off goes to OnDone
	<-p.Done()
	hide()
	for _, pg := range left {
		report(pg, pool.ErrClosed)
	}

	fetched, took := int(p.Stats().Succeeded), time.Since(start).Seconds()
	log.Printf("fetched %d of %d in %.2fs (%.1f/s); the server refused %d requests", fetched, len(urls), took, float64(fetched)/took, c.refused.Load())
	c.printRates(urls)
	if fetched < len(urls) {
		return fmt.Errorf("%d URLs were not fetched", len(urls)-fetched)
	}
	return nil
}

func (c *client) fetch(ctx context.Context, pg *page) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, pg.url, nil)
	if err != nil {
		return err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	if pg.status = resp.StatusCode; pg.status >= 400 {
		return errors.New(resp.Status)
	}
	return nil
}

func report(pg *page, err error) {
	switch {
	case pg.status != 0:
		fmt.Println(pg.status, pg.url)
	case errors.Is(err, pool.ErrClosed):
		fmt.Println("unfetched", pg.url)
	default:
		fmt.Printf("failed %s %q\n", pg.url, err)
	}
}
