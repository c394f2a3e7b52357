package pool_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// TestRandomUseKeepsThePromises drives random configurations with random calls.
// Calls and handlers end at random nanoseconds, so nothing races a permit and
// every check can be exact. Repeat one seed with -run 'RandomUse/^17$'.
func TestRandomUseKeepsThePromises(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				before := goleak.IgnoreCurrent()
				w := newWorld(t, seed)
				for range 150 {
					w.act()
					w.check()
					time.Sleep(w.upTo(60 * time.Millisecond))
					w.check()
				}
				w.end()
				synctest.Wait()
				assert.NoError(t, goleak.Find(before), "promise 6")
			})
		})
	}
}

// An ideal is a bucket that is charged only for the starts that handlers see.
type ideal struct {
	rate, burst, level float64
	at                 time.Time
	nonEmpty           time.Time // since when it has held a whole permit, if it does
}

func newIdeal(rate, burst int) *ideal {
	return &ideal{float64(rate), float64(burst), float64(burst), time.Now(), time.Now()}
}

func (b *ideal) refill() {
	if b.level < 1 {
		b.nonEmpty = b.at.Add(time.Duration((1 - b.level) / b.rate * 1e9))
	}
	b.level, b.at = min(b.burst, b.level+b.rate*time.Since(b.at).Seconds()), time.Now()
}

// take charges one start, and reports whether the limit allowed it. A nil ideal is no limit.
func (b *ideal) take() bool {
	if b == nil {
		return true
	}
	b.refill()
	b.level--
	return b.level >= -maxRate*ratetest.Tolerance.Seconds()
}

// unused reports whether a permit has been there for longer than a ticker may oversleep.
func (b *ideal) unused() bool {
	if b == nil {
		return true
	}
	b.refill()
	return b.level >= 1 && time.Since(b.nonEmpty) > time.Millisecond
}

const maxRate = 50

type task struct {
	id, priority, cost int
	key                *tenant
	seed               uint64

	// These are guarded by the world's lock.
	accepted, refused, running bool
	due                        time.Time
	attempts, ends             int
}

type tenant struct {
	name    string
	bucket  *ideal
	running int
	held    time.Time
}

// A world is a pool, and a model of what it may and must do.
type world struct {
	t       *testing.T
	rng     *rand.Rand // for the test's own goroutine
	p       *pool.Pool[*task]
	cfg     pool.Config[*task]
	leaky   bool
	callers sync.WaitGroup

	mu         sync.Mutex
	tasks      []*task
	tenants    []*tenant
	bucket     *ideal
	running    int
	paused     bool
	quotaBinds bool
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, rng: rand.New(rand.NewPCG(seed, 0)), tenants: []*tenant{{}}}
	w.leaky = w.chance(2)
	w.cfg = pool.Config[*task]{Workers: 1 + w.rng.IntN(6), Capacity: 4 + w.rng.IntN(20), OnDone: func(j *task, _ error) { w.ended(j) }}
	if !w.chance(5) {
		w.cfg.Limit, w.bucket = w.limit(w.leaky)
	}
	if w.chance(2) {
		w.cfg.MaxAttempts, w.cfg.Backoff = 3, w.backoff
	}
	if w.chance(2) {
		w.cfg.Priority = func(j *task) int { return j.priority }
	}
	if w.chance(3) {
		w.cfg.Timeout = 70 * time.Millisecond
	}
	if w.chance(2) {
		w.addKeys()
	}
	if w.chance(3) {
		rate := ticker.Unlimited()
		if w.quotaBinds = w.chance(2); w.quotaBinds {
			rate = perSecond(30)
		}
		w.cfg.Quotas = []pool.Quota[*task]{{Limiter: meter(t, rate, 3), Cost: func(j *task) int { return j.cost }}, {Limiter: meter(t, rate, 1)}}
	}
	w.p = newPool(t, w.handle, w.cfg)
	return w
}

func (w *world) addKeys() {
	limits := map[string]pool.Limit{}
	w.cfg.Keys = pool.Keys[*task]{Of: func(j *task) string { return j.key.name }, Workers: w.rng.IntN(3), Capacity: w.rng.IntN(5)}
	if w.chance(2) {
		w.cfg.Keys.Limit = func(key string) pool.Limit { return limits[key] }
	}
	w.tenants = nil
	for _, name := range []string{"a", "b", "c", "d"} {
		key := &tenant{name: name}
		if w.cfg.Keys.Limit != nil {
			limits[name], key.bucket = w.limit(w.chance(2))
		}
		w.tenants = append(w.tenants, key)
	}
}

func (w *world) chance(oneIn int) bool { return w.rng.IntN(oneIn) == 0 }

func (w *world) upTo(d time.Duration) time.Duration { return 1 + time.Duration(w.rng.Int64N(int64(d))) }

func (w *world) limit(leaky bool) (pool.Limit, *ideal) {
	rate, burst := 3+w.rng.IntN(maxRate-2), 1+w.rng.IntN(5)
	if leaky {
		return pool.LeakyBucket(perSecond(rate)), newIdeal(rate, 1)
	}
	return pool.TokenBucket(perSecond(rate), burst), newIdeal(rate, burst)
}

func (w *world) handle(ctx context.Context, j *task) (err error) {
	w.mu.Lock()
	assert.True(w.t, w.bucket.take(), "promise 1: the pool's limit")
	assert.True(w.t, j.key.bucket.take(), "promise 1: the key's limit")
	assert.False(w.t, j.refused || j.running || j.ends > 0, "promise 4: job %d may not run", j.id)
	assert.False(w.t, w.paused || time.Now().Before(j.due) || time.Now().Before(j.key.held), "job %d started early", j.id)
	assert.True(w.t, w.hasWorker(j.key), "too many at once")
	j.attempts, j.running, w.running, j.key.running = j.attempts+1, true, w.running+1, j.key.running+1
	rng := rand.New(rand.NewPCG(j.seed, uint64(j.attempts)))
	w.mu.Unlock()

	select {
	case <-time.After(1 + time.Duration(rng.Int64N(1e8))):
	case <-ctx.Done():
		time.Sleep(1 + time.Duration(rng.Int64N(1e6))) // or jobs that started together would time out together
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	j.running, w.running, j.key.running = false, w.running-1, j.key.running-1
	switch rng.IntN(16) {
	case 0:
		panic("on purpose")
	case 1:
		runtime.Goexit()
	case 2:
		return pool.Permanent(errBroken)
	case 3:
		pause := time.Duration(rng.Int64N(3e8))
		if until := time.Now().Add(pause); until.After(j.key.held) {
			j.key.held = until
		}
		return pool.Throttled(nil, pause)
	case 4, 5, 6:
		return errBroken
	}
	return nil
}

func (w *world) backoff(j *task, attempt int, _ error) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	d := time.Duration(attempt) * time.Duration(j.seed%1e8)
	j.due = time.Now().Add(d)
	return d
}

func (w *world) hasWorker(key *tenant) bool {
	return w.running < w.cfg.Workers && (w.cfg.Keys.Workers == 0 || key.running < w.cfg.Keys.Workers)
}

func (w *world) ended(jobs ...*task) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, j := range jobs {
		j.ends++
	}
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// act makes one random call.
func (w *world) act() {
	switch w.rng.IntN(24) {
	case 0:
		w.p.Pause()
		w.locked(func() { w.paused = true })
	case 1, 2, 3:
		w.locked(func() { w.paused = false })
		w.p.Resume()
	case 4:
		w.locked(func() { w.cfg.Workers = 1 + w.rng.IntN(6) })
		require.NoError(w.t, w.p.SetWorkers(w.cfg.Workers))
	case 5:
		if w.bucket != nil {
			limit, b := w.limit(w.leaky)
			w.locked(func() {
				w.bucket.refill()
				w.bucket.rate, w.bucket.burst = b.rate, b.burst
			})
			require.NoError(w.t, w.p.SetLimit(limit))
		}
	case 6, 7:
		n := 1 + w.rng.IntN(3)
		w.ended(w.p.Remove(func(j *task) bool { return j.id%n == 0 })...)
	default:
		for range 1 + w.rng.IntN(2) {
			w.submit()
		}
	}
}

func (w *world) submit() {
	j := &task{id: len(w.tasks), priority: w.rng.IntN(3), cost: w.rng.IntN(4), key: w.tenants[w.rng.IntN(len(w.tenants))], seed: w.rng.Uint64()}
	w.tasks = append(w.tasks, j)
	how, at := w.rng.IntN(4), time.Now().Add(w.upTo(time.Second))
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(w.upTo(400*time.Millisecond), cancel)
	w.callers.Go(func() {
		defer cancel()
		var err error
		switch how {
		case 0:
			_ = w.p.Do(ctx, j) // whatever it returns is this job's end
			w.locked(func() { j.ends, j.accepted = j.ends+1, true })
			return
		case 1:
			err = w.p.Submit(ctx, j)
		case 2:
			err = w.p.TrySubmit(ctx, j)
		case 3:
			w.locked(func() { j.due = at })
			err = w.p.SubmitAt(ctx, j, at)
		}
		w.locked(func() { j.accepted, j.refused = err == nil, err != nil })
	})
	synctest.Wait()
}

// check lets the pool settle, and then looks for a job that should have started:
// one would be there if a permit had been spent on nothing.
func (w *world) check() {
	synctest.Wait()
	s := w.p.Stats()
	w.mu.Lock()
	defer w.mu.Unlock()
	require.Equal(w.t, s.Accepted, int64(s.Waiting+s.Delayed+s.Running)+s.Succeeded+s.Failed+s.Withdrawn)
	require.Equal(w.t, w.running, s.Running)
	if w.paused || w.quotaBinds || !w.bucket.unused() {
		return
	}
	for _, j := range w.tasks {
		if j.accepted && j.ends == 0 && !j.running && !time.Now().Before(j.due) && !time.Now().Before(j.key.held) {
			require.False(w.t, w.hasWorker(j.key) && j.key.bucket.unused(), "promise 3: job %d waits beside an unused permit", j.id)
		}
	}
}

// end shuts the pool down from several goroutines, and accounts for every job.
func (w *world) end() {
	w.locked(func() { w.paused = false })
	for range 1 + w.rng.IntN(3) {
		end, ctx := w.p.Shutdown, within(w.t, w.upTo(2*time.Second))
		if w.chance(3) {
			end = w.p.Stop
		}
		w.callers.Go(func() {
			left, _ := end(ctx) // the error only says whether time ran out
			assert.True(w.t, slices.IsSortedFunc(left, func(a, b *task) int { return a.id - b.id }) || w.cfg.Keys.Capacity > 0)
			w.ended(left...)
		})
		time.Sleep(w.upTo(100 * time.Millisecond))
		w.submit()
	}
	<-w.p.Done()
	w.callers.Wait()
	for _, j := range w.tasks {
		require.NotEqual(w.t, j.accepted, j.refused)
		require.Equal(w.t, j.accepted, j.ends == 1, "promise 4: job %d ended %d times", j.id, j.ends)
		require.False(w.t, j.refused && j.attempts+j.ends > 0, "promise 4: job %d was refused", j.id)
		require.LessOrEqual(w.t, j.attempts, max(1, w.cfg.MaxAttempts))
	}
}
