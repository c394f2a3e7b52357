package stress

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/internal/heaptest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

var (
	jobs = flag.Int("jobs", 50_000, "how many jobs TestChaos has its pools accept")
	seed = flag.Uint64("seed", 1, "seed of TestChaos's choices")
)

const (
	submitters = 16
	maxRound   = 500_000
	maxHeap    = 8 << 20 // a round that kept 16 bytes of each job would pass this
)

// A fate is one job's record.
type fate struct {
	accepted, viaDo bool
	runs, ends      atomic.Int32
}

// A round is one pool's life, under random calls from many goroutines.
type round struct {
	t      *testing.T
	random *rand.Rand
	pool   *pool.Pool[int]
	limit  func(*rand.Rand) pool.Limit
	fates  []fate
	next   atomic.Int64
	quiet  sync.RWMutex // stops the load while the heap is measured, or new garbage would count
}

func TestChaos(t *testing.T) {
	fates, before := make([]fate, maxRound+submitters), heaptest.Live()
	var accepted, pools int
	var peak int64
	for ; accepted < *jobs; pools++ {
		clear(fates)
		r := &round{t: t, random: rand.New(rand.NewPCG(*seed, uint64(pools))), fates: fates}
		size := min(*jobs/10, maxRound) >> r.random.IntN(8)
		peak = max(peak, r.run(size)-before)
		require.Less(t, peak, int64(maxHeap), "the heap grew, in round %d", pools)
		accepted += r.audit()
		goleak.VerifyNone(t)
	}
	t.Logf("GOMAXPROCS %d: %d jobs in %d pools, heap at most %d KiB", runtime.GOMAXPROCS(0), accepted, pools, peak>>10)
}

// run closes the pool, under load, once size jobs have been offered. It returns the heap's size just before.
func (r *round) run(size int) (heap int64) {
	var err error
	r.pool, err = pool.New(r.handle, r.configure())
	require.NoError(r.t, err)

	var wg sync.WaitGroup
	reached := make(chan struct{})
	for range submitters {
		random := r.fork()
		wg.Go(func() {
			for open := true; open; {
				id := int(r.next.Add(1)) - 1
				if id == size {
					close(reached)
				}
				open = r.offer(id, random) && id < min(2*size, maxRound)
			}
		})
	}
	meddler := r.fork()
	wg.Go(func() { r.meddle(meddler) })
	<-reached
	r.quiet.Lock()
	heap = heaptest.Live()
	r.quiet.Unlock()
	for range 2 {
		end := []func(context.Context) ([]int, error){r.pool.Shutdown, r.pool.Stop}[r.random.IntN(2)]
		patience := time.Duration(r.random.Int64N(int64(20*time.Millisecond))) >> r.random.IntN(10)
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), patience)
			defer cancel()
			left, _ := end(ctx)
			r.ended(left...)
		})
	}
	wg.Wait()
	return heap
}

func (r *round) fork() *rand.Rand { return rand.New(rand.NewPCG(r.random.Uint64(), 0)) }

func fast(random *rand.Rand) ticker.Rate { return ticker.Per(300_000<<random.IntN(8), time.Second) }

func (r *round) configure() pool.Config[int] {
	maybe := func() bool { return r.random.IntN(2) == 0 }
	r.limit = []func(*rand.Rand) pool.Limit{
		func(*rand.Rand) pool.Limit { return pool.Limit{} },
		func(random *rand.Rand) pool.Limit { return pool.LeakyBucket(fast(random)) },
		func(random *rand.Rand) pool.Limit { return pool.TokenBucket(fast(random), 1<<random.IntN(10)) },
	}[r.random.IntN(3)]
	cfg := pool.Config[int]{
		Workers:     1 + r.random.IntN(64),
		Capacity:    16 << r.random.IntN(8),
		Limit:       r.limit(r.random),
		MaxAttempts: 3,
		Backoff:     func(id, _ int, _ error) time.Duration { return time.Duration(id%100) * time.Microsecond },
		OnDone:      func(id int, _ error) { r.ended(id) },
	}
	if maybe() {
		cfg.Timeout = time.Millisecond
	}
	if maybe() {
		cfg.Priority = func(id int) int { return id % 5 }
	}
	if keys, limit := 3<<r.random.IntN(12), pool.TokenBucket(fast(r.random), 10); maybe() {
		cfg.Keys = pool.Keys[int]{
			Of:       func(id int) string { return strconv.Itoa(id % keys) },
			Limit:    func(string) pool.Limit { return limit },
			Workers:  r.random.IntN(4),
			Capacity: r.random.IntN(16),
		}
	}
	if maybe() {
		quota, err := ticker.NewMeter(fast(r.random), 1000)
		require.NoError(r.t, err)
		cfg.Quotas = []pool.Quota[int]{{Limiter: quota, Cost: func(id int) int { return id % 3 }}}
	}
	return cfg
}

var errFlaky = errors.New("flaky")

func (r *round) handle(_ context.Context, id int) error {
	switch chance := rand.New(rand.NewPCG(uint64(id), uint64(r.fates[id].runs.Add(1)))).IntN(10_000); {
	case chance < 10:
		panic("on purpose")
	case chance < 20:
		runtime.Goexit()
	case chance < 22:
		return pool.Throttled(errFlaky, 100*time.Microsecond)
	case chance < 24:
		time.Sleep(time.Millisecond)
	case chance < 100:
		return pool.Permanent(errFlaky)
	case chance < 1000:
		return errFlaky
	}
	return nil
}

func (r *round) ended(ids ...int) {
	for _, id := range ids {
		r.fates[id].ends.Add(1)
	}
}

// offer submits a job in one of the four ways, and reports whether the pool was open.
func (r *round) offer(id int, random *rand.Rand) bool {
	r.quiet.RLock()
	defer r.quiet.RUnlock()
	ctx, f := context.Background(), &r.fates[id]
	if random.IntN(10) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(random.IntN(200))*time.Microsecond)
		defer cancel()
	}
	var err error
	switch random.IntN(40) {
	case 0:
		f.viaDo, err = true, r.pool.Do(ctx, id)
	case 1:
		err = r.pool.SubmitAt(ctx, id, time.Now().Add(time.Duration(random.IntN(1000))*time.Microsecond))
	case 2:
		err = r.pool.TrySubmit(ctx, id)
	default:
		err = r.pool.Submit(ctx, id)
	}
	f.accepted = err == nil && !f.viaDo
	return !errors.Is(err, pool.ErrClosed)
}

// meddle changes the pool until it is done. Its errors are for a pool that has no limit or has finished.
func (r *round) meddle(random *rand.Rand) {
	for {
		switch random.IntN(5) {
		case 0:
			r.pool.Pause()
			runtime.Gosched()
			r.pool.Resume()
		case 1:
			_ = r.pool.SetWorkers(1 + random.IntN(64))
		case 2:
			_ = r.pool.SetLimit(r.limit(random))
		case 3:
			r.ended(r.pool.Remove(func(id int) bool { return id%50 == 0 })...)
		}
		if s := r.pool.Stats(); s.Accepted != int64(s.Waiting+s.Delayed+s.Running)+s.Succeeded+s.Failed+s.Withdrawn {
			r.t.Errorf("the figures do not add up: %+v", s)
		}
		select {
		case <-time.After(time.Millisecond):
		case <-r.pool.Done():
			return
		}
	}
}

// audit checks every job's fate, and returns how many the pool accepted.
func (r *round) audit() int {
	for id := range r.next.Load() {
		f := &r.fates[id]
		runs, ends := f.runs.Load(), f.ends.Load()
		if runs > 3 || f.accepted && ends != 1 || !f.accepted && (ends != 0 || runs != 0 && !f.viaDo) {
			r.t.Fatalf("job %d (accepted: %v, Do: %v) ran %d times and ended %d times", id, f.accepted, f.viaDo, runs, ends)
		}
	}
	s := r.pool.Stats()
	require.Equal(r.t, s.Accepted, s.Succeeded+s.Failed+s.Withdrawn)
	return int(s.Accepted)
}
