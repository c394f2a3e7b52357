// Jobs is an HTTP service that queues background jobs and runs them at a steady rate.
// A job that it has answered with 202 is in a SQLite file, and runs at least once even
// if the service is stopped or killed. It answers 429 when it is full.
//
//	go -C examples/jobs run .
//	curl -d 'resize cat.png' localhost:8080/jobs
//	curl -d 'send reminder' 'localhost:8080/jobs?in=1m'
//	curl -d 'fail' localhost:8080/jobs
//	curl localhost:8080/failed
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
	"syscall"
	"time"

	"github.com/drip/drip/contrib/sqlitestore"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

var (
	addr     = flag.String("addr", "localhost:8080", "`address` to listen on")
	file     = flag.String("db", "jobs.db", "`file` that keeps the jobs")
	capacity = flag.Int("capacity", 100, "most jobs that may wait")
	workers  = flag.Int("workers", 4, "most jobs that run at once")
	workTime = flag.Duration("work", 300*time.Millisecond, "how long each job takes")
	grace    = flag.Duration("grace", 5*time.Second, "after SIGTERM, how long running jobs have to finish")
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

	db, err := sqlitestore.Open(*file)
	if err != nil {
		return err
	}
	defer db.Close()
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	queue := db.Queue("jobs")
	p, err := pool.New(work, pool.Config[string]{
		Store:       queue,
		Workers:     *workers,
		Capacity:    *capacity,
		Limit:       pool.LeakyBucket(rate),
		MaxAttempts: 3,
	})
	if err != nil {
		return err
	}
	if err := p.Restore(ending); err != nil {
		return err
	}

	log.Printf("listening on http://%s", listener.Addr())
	server := &http.Server{Handler: routes(p, queue), ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ending.Done():
	}

	ctx, cancel := context.WithTimeout(context.Background(), *grace)
	defer cancel()
	if _, err := p.Stop(ctx); err != nil { // unfinished jobs stay in the file, which is no error
		log.Print("a job that has ended may run again: ", err)
	}
	_ = server.Shutdown(ctx) // whoever is cut off has not been told that their job was taken
	return err
}

// work stands for the real job. It fails for the job "fail".
func work(ctx context.Context, job string) error {
	select {
	case <-time.After(*workTime):
	case <-ctx.Done():
		return ctx.Err()
	}
	if job == "fail" {
		return errors.New("it was asked to")
	}
	_, err := fmt.Printf("done %q\n", job)
	return err
}
