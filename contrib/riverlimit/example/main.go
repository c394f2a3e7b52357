// Example is a River client whose jobs share one limit, through Redis, with every
// other copy of this program. It runs until Ctrl-C.
//
//	go run . -postgres postgres://localhost/scratch -insert 100
//	go run . -postgres postgres://localhost/scratch
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/contrib/riverlimit"
	"github.com/drip/drip/ticker"
)

var (
	postgresURL = flag.String("postgres", "", "`URL` of a scratch database, in which River's tables are made (required)")
	redisAddr   = flag.String("redis", "localhost:6379", "Redis's `address`")
	insert      = flag.Int("insert", 0, "how many jobs to add")
	rate        = ticker.Per(5, time.Second)
)

type email struct{ N int }

func (email) Kind() string { return "email" }

func send(_ context.Context, job *river.Job[email]) error {
	_, err := fmt.Println(time.Now().Format(time.RFC3339Nano), "email", job.Args.N)
	return err
}

func main() {
	flag.TextVar(&rate, "rate", rate, "`rate` for all copies together")
	if flag.Parse(); *postgresURL == "" {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	interrupted, release := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer release()
	rdb := redis.NewClient(&redis.Options{Addr: *redisAddr})
	defer rdb.Close()
	limits, err := riverlimit.NewMiddleware(riverlimit.Config{
		Key: func(job *rivertype.JobRow) string { return job.Kind },
		Limiter: func(kind string) (ticker.Limiter, error) {
			return redislimit.New(rdb, "drip:example:"+kind, rate, 1)
		},
		MaxWait: 250 * time.Millisecond,
	})
	if err != nil {
		return err
	}

	db, err := pgxpool.New(ctx, *postgresURL)
	if err != nil {
		return err
	}
	defer db.Close()
	client, err := newClient(ctx, riverpgxv5.New(db), limits)
	if err != nil {
		return err
	}
	if err := errors.Join(addJobs(ctx, client), client.Start(ctx)); err != nil {
		return err
	}
	<-interrupted.Done()
	return client.Stop(ctx)
}

func newClient(ctx context.Context, driver *riverpgxv5.Driver, limits *riverlimit.Middleware) (*river.Client[pgx.Tx], error) {
	migrator, err := rivermigrate.New(driver, nil)
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(send))
	return river.NewClient(driver, &river.Config{
		Plugins: []rivertype.Plugin{limits},
		Queues:  map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 100}},
		Workers: workers,
		Logger:  slog.Default(),

		// These are short so that there is something to watch, a killed copy's jobs included.
		FetchCooldown:        20 * time.Millisecond,
		FetchPollInterval:    100 * time.Millisecond,
		JobTimeout:           time.Second,
		RescueStuckJobsAfter: 5 * time.Second,
	})
}

func addJobs(ctx context.Context, client *river.Client[pgx.Tx]) error {
	if *insert <= 0 {
		return nil
	}
	jobs := make([]river.InsertManyParams, *insert)
	for i := range jobs {
		jobs[i].Args = email{N: i}
	}
	_, err := client.InsertMany(ctx, jobs)
	return err
}
