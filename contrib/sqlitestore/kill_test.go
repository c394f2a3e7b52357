//go:build unix

package sqlitestore_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/sqlitestore"
	"github.com/drip/drip/internal/testprog"
	"github.com/drip/drip/pool"
)

var kills = flag.Int("kills", 8, "how often to kill the service")

func init() { children["serve"], children["drain"] = serve, serve }

// A task is one piece of work. A job has one, or several once it has merged.
type task struct {
	Queue, Key string
	N          int64     // when it was made, which rises within a key
	At         time.Time `json:",omitzero"`
}

// In the queue "plain", one task in ten always fails. In the others, any attempt may.
func (t task) isDoomed() bool { return t.Queue == "plain" && t.N%10 == 0 }

const doomedAttempts = 3

// An event is a line of the service's output.
type event struct {
	What string // accepted, failed or succeeded
	Task task
	Due  time.Time // of the job that the task was in
	Now  time.Time
}

func emit(what string, job []task) {
	due := slices.MinFunc(job, func(a, b task) int { return a.At.Compare(b.At) }).At
	for _, t := range job {
		fmt.Printf("%s\n", must(json.Marshal(event{what, t, due, time.Now()})))
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func attempt(_ context.Context, job []task) error {
	fails := job[0].isDoomed() || job[0].Queue != "plain" && rand.N(8) == 0
	if fails {
		emit("failed", job)
		return errors.New("broken")
	}
	emit("succeeded", job)
	time.Sleep(rand.N(time.Millisecond))
	return nil
}

func attemptBatch(ctx context.Context, jobs [][]task) error {
	errs := make([]error, len(jobs))
	for i, job := range jobs {
		errs[i] = attempt(ctx, job)
	}
	return pool.PerJob(errs)
}

// openPools returns three pools that share db, and among them have keys, order, retries, delays, merging and batches.
func openPools(db *sqlitestore.DB) map[string]*pool.Pool[[]task] {
	config := func(queue string, attempts int) pool.Config[[]task] {
		return pool.Config[[]task]{
			Store: db.Queue(queue), Workers: 3, Capacity: 60, MaxAttempts: attempts,
			Keys:    pool.Keys[[]task]{Of: func(job []task) string { return job[0].Key }},
			Backoff: func([]task, int, error) time.Duration { return rand.N(10 * time.Millisecond) },
			OnDone:  func([]task, error) {},
		}
	}
	ordered, merged := config("ordered", 100), config("merged", 100)
	ordered.Keys.Ordered = true
	merged.Coalesce.ID = func(job []task) string { return fmt.Sprint(job[0].N % 3) }
	merged.Coalesce.Merge = func(waiting, next []task) []task { return slices.Concat(waiting, next) }
	batches := pool.BatchConfig[[]task]{MaxSize: 4, MaxWait: 2 * time.Millisecond}
	return map[string]*pool.Pool[[]task]{
		"plain":   must(pool.New(attempt, config("plain", doomedAttempts))),
		"ordered": must(pool.NewBatched(attemptBatch, batches, ordered)),
		"merged":  must(pool.NewBatched(attemptBatch, batches, merged)),
	}
}

// submit adds tasks of one key, in all three ways, until ctx ends.
func submit(ctx context.Context, p *pool.Pool[[]task], queue, key string) {
	var last int64
	for range 10_000 {
		jobs := make([][]task, 1+rand.N(4))
		for i := range jobs {
			last = max(last+1, time.Now().UnixMicro())
			jobs[i] = []task{{Queue: queue, Key: key, N: last}}
		}
		n, err := 1, error(nil)
		switch len(jobs) {
		case 1:
			err = p.Submit(ctx, jobs[0])
		case 2:
			jobs[0][0].At = time.Now().Add(rand.N(300 * time.Millisecond)).UTC()
			err = p.SubmitAt(ctx, jobs[0], jobs[0][0].At)
		default:
			n, err = p.SubmitAll(ctx, jobs)
		}
		if errors.Is(err, context.Canceled) || errors.Is(err, pool.ErrClosed) {
			return
		}
		for _, job := range jobs[:must(n, err)] {
			emit("accepted", job)
		}
	}
}

// serve submits and runs jobs until SIGTERM. As "drain" it runs those that are stored, and exits.
func serve(path string) {
	ending, release := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer release()
	db := must(sqlitestore.Open(path))
	var wg sync.WaitGroup
	for queue, p := range openPools(db) {
		wg.Go(func() {
			must(0, p.Restore(context.Background()))
			if os.Args[2] == "drain" {
				must(0, p.WaitIdle(ending))
			} else {
				for _, key := range []string{"a", "b", "c"} {
					wg.Go(func() { submit(ending, p, queue, key) })
				}
				<-ending.Done()
			}
			must(p.Stop(context.Background()))
		})
	}
	wg.Wait()
	must(0, db.Close())
}

// A history is what the runs of a service have said of their tasks.
type history struct {
	t    *testing.T
	path string
	runs int

	tasks   map[task]*progress
	byKey   map[string][]task // of the ordered queue, in order of first attempts
	repeats int
	merged  int
}

type progress struct {
	accepted    time.Time
	attempts    int
	succeededIn int  // the last run in which it did, from 1
	settled     bool // that run ended cleanly
}

func newHistory(t *testing.T) *history {
	return &history{t: t, path: newPath(t), tasks: map[task]*progress{}, byKey: map[string][]task{}}
}

// run starts the service, and takes in its output once end has made it exit with the given code.
func (h *history) run(mode string, code int, end func(*testprog.Process)) {
	p := testprog.Start(h.t, "", h.path, mode)
	end(p)
	require.Equal(h.t, code, p.Wait(), p.Stderr.String())
	require.Empty(h.t, p.Stderr.String())
	h.runs++
	for _, line := range p.Stdout.Lines() {
		var e event
		require.NoError(h.t, json.Unmarshal([]byte(line), &e))
		h.add(e, code == 0)
	}
}

func (h *history) add(e event, clean bool) {
	if h.tasks[e.Task] == nil {
		h.tasks[e.Task] = new(progress)
	}
	p := h.tasks[e.Task]
	if e.What == "accepted" {
		p.accepted = e.Now
		return
	}
	require.False(h.t, e.Now.Before(e.Due), "it ran early: %+v", e)
	require.False(h.t, p.settled || p.succeededIn == h.runs, "it ran again with no crash between: %+v", e)
	if p.attempts++; p.attempts == 1 && e.Task.Queue == "ordered" {
		h.byKey[e.Task.Key] = append(h.byKey[e.Task.Key], e.Task)
	}
	if !e.Due.Equal(e.Task.At) {
		h.merged++
	}
	if e.What == "succeeded" {
		h.repeats += min(p.succeededIn, 1)
		p.succeededIn, p.settled = h.runs, clean
	}
}

func (h *history) stopCleanly() {
	h.run("serve", 0, func(p *testprog.Process) {
		p.Await(&p.Stdout, 20)
		time.Sleep(rand.N(50 * time.Millisecond))
		p.Signal(syscall.SIGTERM)
	})
}

// check runs what is left, and holds the whole history to the promises.
func (h *history) check() {
	h.run("drain", 0, func(*testprog.Process) {})
	db, failedForGood := open(h.t, h.path), map[task]bool{}
	for _, queue := range []string{"plain", "ordered", "merged"} {
		require.Empty(h.t, stored(h.t, db.Queue(queue)))
		for _, f := range failed(h.t, db.Queue(queue)) {
			var job []task
			require.NoError(h.t, json.Unmarshal(f.Job, &job))
			require.False(h.t, failedForGood[job[0]], "it is among the failed twice: %s", f.Job)
			failedForGood[job[0]] = true
		}
	}
	for t, p := range h.tasks {
		require.Equal(h.t, t.isDoomed(), failedForGood[t], "%+v", t)
		require.True(h.t, t.isDoomed() && p.attempts >= doomedAttempts || p.succeededIn > 0, "it was lost: %+v, %+v", t, p)
	}
	require.Len(h.t, h.byKey, 3)
	for _, tasks := range h.byKey {
		h.checkOrder(tasks)
	}
	h.t.Logf("%d runs, %d tasks, %d failed for good, %d merged across due times, %d repeated",
		h.runs, len(h.tasks), len(failedForGood), h.merged, h.repeats)
}

// checkOrder takes one key's tasks. Each fell due at its time, or else at some point during its Submit.
func (h *history) checkOrder(tasks []task) {
	var lastN int64
	var newest time.Time // an earlier task fell due at this time or after
	for _, t := range tasks {
		if t.At.IsZero() {
			require.Greater(h.t, t.N, lastN, "it was overtaken: %+v", t)
			lastN = t.N
		}
		if accepted := h.tasks[t].accepted; !accepted.IsZero() {
			require.False(h.t, later(t.At, accepted).Add(time.Millisecond).Before(newest), "it was overtaken: %+v", t)
		}
		newest = later(newest, later(t.At, time.UnixMicro(t.N)))
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func TestKilledAtRandomAServiceLosesNoJobAndRunsNoneEarlyOrOutOfOrder(t *testing.T) {
	h, startup := newHistory(t), 20*time.Millisecond
	for i := range *kills {
		h.run("serve", -1, func(p *testprog.Process) {
			if began := time.Now(); i%4 == 0 { // while it creates, opens or restores
				time.Sleep(rand.N(startup))
			} else {
				p.Await(&p.Stdout, 1)
				startup = time.Since(began)
				time.Sleep(rand.N(100 * time.Millisecond))
			}
			p.Signal(os.Kill)
		})
		if i%8 == 5 {
			h.stopCleanly()
		}
	}
	for len(h.byKey) < 3 && h.runs < 2**kills+100 { // on a slow machine, little may have happened yet
		h.stopCleanly()
	}
	h.check()
}

func TestAcrossCleanRestartsNothingRunsTwiceAndNoAttemptIsForgotten(t *testing.T) {
	h := newHistory(t)
	for h.runs < 5 || len(h.tasks) < 300 && h.runs < 100 {
		h.stopCleanly()
	}
	h.check()
	for task, p := range h.tasks {
		if task.isDoomed() {
			assert.Equal(t, doomedAttempts, p.attempts)
		}
	}
}
