// Jobs is an HTTP service that queues background jobs and runs them at a steady
// rate. It answers 429 when it is full. On SIGTERM or Ctrl-C it saves the jobs
// that it has not run, and its next start picks them up.
//
//	go run ./examples/jobs
//	curl -d 'resize cat.png' localhost:8080/jobs
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

var (
	addr     = flag.String("addr", "localhost:8080", "`address` to listen on")
	state    = flag.String("state", "jobs.json", "`file` that keeps unfinished jobs between runs")
	capacity = flag.Int("capacity", 100, "most jobs that may wait")
	workers  = flag.Int("workers", 4, "most jobs that run at once")
	workTime = flag.Duration("work", 300*time.Millisecond, "how long each job takes")
	soft     = flag.Duration("soft", 2*time.Second, "after SIGTERM, how long to go on starting jobs")
	hard     = flag.Duration("hard", 5*time.Second, "after that, how long running jobs have to finish")
	rate     = ticker.Per(2, time.Second)
)

func main() {
	log.SetFlags(0)
	flag.TextVar(&rate, "rate", rate, "`rate` at which jobs start")
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ending, release := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer release()

	// Whatever can fail comes before the first job, or a failed start would run some twice.
	saved, err := load(*state)
	if err != nil {
		return err
	}
	if err := save(*state, saved); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	var (
		mu     sync.Mutex
		cutOff []string
	)
	p, err := pool.New(work, pool.Config[string]{
		Workers:  *workers,
		Capacity: max(*capacity, len(saved)),
		Limit:    pool.LeakyBucket(rate),
		OnDone: func(job string, err error) {
			mu.Lock()
			defer mu.Unlock()
			if errors.Is(err, pool.ErrClosed) {
				cutOff = append(cutOff, job)
			} else if err != nil {
				log.Printf("failed %q: %v", job, err)
			}
		},
	})
	if err != nil {
		return err
	}
	for _, job := range saved {
		if err := p.Submit(context.Background(), job); err != nil {
			return err
		}
	}

	log.Printf("listening on http://%s with %d saved jobs", listener.Addr(), len(saved))
	server := &http.Server{Handler: routes(p), ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ending.Done():
	}

	left := shutDown(server, p)
	left = append(cutOff, left...)
	log.Printf("saving %d jobs to %s", len(left), *state)
	return errors.Join(err, save(*state, left))
}

// shutDown returns the jobs that never started, once the others have been reported.
// A deadline that passes is no failure here: it only means that there is more to save.
func shutDown(server *http.Server, p *pool.Pool[string]) []string {
	softCtx, cancel := context.WithTimeout(context.Background(), *soft)
	defer cancel()
	_ = server.Shutdown(softCtx)
	_ = p.WaitIdle(softCtx)

	hardCtx, cancel := context.WithTimeout(context.Background(), *hard)
	defer cancel()
	left, _ := p.Stop(hardCtx)
	<-p.Done()
	return left
}

// work stands for the real job. If it is cut off, its error is pool.ErrClosed.
func work(ctx context.Context, job string) error {
	select {
	case <-time.After(*workTime):
		_, err := fmt.Printf("done %q\n", job)
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
