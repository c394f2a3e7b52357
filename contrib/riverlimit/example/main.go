// Example is a River client that sends make-believe emails within a rate limit. It
// runs until Ctrl-C, and takes up the jobs that are left when it is started again.
// It needs no server, since the jobs are in a SQLite file:
//
//	go run . -insert 100
//	go run .
//
// Copies on several machines share their jobs through PostgreSQL, and the limit through Redis:
//
//	go run . -postgres postgres://localhost/scratch -redis localhost:6379 -insert 100
//	go run . -postgres postgres://localhost/scratch -redis localhost:6379
package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"
	_ "modernc.org/sqlite" // pure Go

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/contrib/riverlimit"
	"github.com/drip/drip/ticker"
)

var (
	sqlitePath  = flag.String("sqlite", "jobs.db", "`file` that keeps the jobs")
	postgresURL = flag.String("postgres", "", "`URL` of a scratch database to keep them in instead")
	redisAddr   = flag.String("redis", "", "`address` of a Redis through which copies share the limit; without it each has its own")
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
	flag.TextVar(&rate, "rate", rate, "`rate` of emails")
	if flag.Parse(); flag.NArg() > 0 || *sqlitePath == "" {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	limiter := func(string) (ticker.Limiter, error) { return ticker.NewMeter(rate, 1) }
	if *redisAddr != "" {
		rdb := redis.NewClient(&redis.Options{Addr: *redisAddr})
		defer rdb.Close()
		limiter = func(kind string) (ticker.Limiter, error) { return redislimit.New(rdb, "drip:example:"+kind, rate, 1) }
	}
	cfg, err := newConfig(limiter)
	if err != nil {
		return err
	}

	if *postgresURL != "" {
		db, err := pgxpool.New(ctx, *postgresURL)
		if err != nil {
			return err
		}
		defer db.Close()
		return work(ctx, riverpgxv5.New(db), cfg)
	}
	db, err := openSQLite(*sqlitePath)
	if err != nil {
		return err
	}
	defer db.Close()
	return work(ctx, riversqlite.New(db), cfg)
}

func newConfig(limiter func(kind string) (ticker.Limiter, error)) (*river.Config, error) {
	limits, err := riverlimit.NewMiddleware(riverlimit.Config{
		Key:     func(job *rivertype.JobRow) string { return job.Kind },
		Limiter: limiter,
		MaxWait: 250 * time.Millisecond,
	})
	if err != nil {
		return nil, err
	}
	cfg := &river.Config{
		Queues:  map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 100}},
		Workers: river.NewWorkers(),
		Logger:  slog.Default(),

		// These are short so that there is something to watch, a killed copy's jobs included.
		FetchCooldown:        20 * time.Millisecond,
		FetchPollInterval:    100 * time.Millisecond,
		JobTimeout:           time.Second,
		RescueStuckJobsAfter: 5 * time.Second,
	}
	river.AddWorker(cfg.Workers, river.WorkFunc(send))
	return cfg, limits.AddTo(cfg)
}

// openSQLite allows for SQLite's one writer at a time: River's goroutines take turns
// on one connection, and another process waits for the file's lock.
func openSQLite(path string) (*sql.DB, error) {
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	return db, nil
}

func work[Tx any](ctx context.Context, driver riverdriver.Driver[Tx], cfg *river.Config) error {
	interrupted, release := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer release()
	client, err := newClient(ctx, driver, cfg)
	if err != nil {
		return err
	}
	if *insert > 0 {
		jobs := make([]river.InsertManyParams, *insert)
		for i := range jobs {
			jobs[i].Args = email{N: i}
		}
		if _, err := client.InsertMany(ctx, jobs); err != nil {
			return err
		}
	}
	if err := client.Start(ctx); err != nil {
		return err
	}
	<-interrupted.Done()
	return client.Stop(ctx)
}

// newClient first makes River's tables, or brings them up to date.
func newClient[Tx any](ctx context.Context, driver riverdriver.Driver[Tx], cfg *river.Config) (*river.Client[Tx], error) {
	migrator, err := rivermigrate.New(driver, nil)
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, fmt.Errorf("preparing the database: %w", err)
	}
	return river.NewClient(driver, cfg)
}
