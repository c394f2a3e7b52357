package pool_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drip/drip/pool"
)

var (
	mixSeeds = flag.Uint64("seeds", 40, "how many seeds each TestAnyMix test tries")
	mixFirst = flag.Uint64("first", 0, "the first of those seeds")
)

// TestAnyMixKeepsThePromises draws a configuration from every option, and drives it
// with random calls. Calls and handlers end at random nanoseconds, so nothing races a
// permit and the checks can be exact. Repeat one seed with -first 17 -seeds 1.
func TestAnyMixKeepsThePromises(t *testing.T) {
	forEachMix(t, func(m *mix) {
		m.open()
		gap := m.rng.upTo(100 * time.Millisecond)
		for range 100 {
			m.act()
			m.wait(m.rng.upTo(gap))
		}
		m.end()
		m.audit()
	})
}

// forEachMix runs test for each seed, in a bubble, which fails if a goroutine is left.
func forEachMix(t *testing.T, test func(*mix)) {
	captureLog(t)
	for i := range *mixSeeds {
		t.Run(fmt.Sprint(*mixFirst+i), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(newMix(t, *mixFirst+i)) })
		})
	}
}

// A mix is a pool with random options, and a model of what it may and must do.
type mix struct {
	t     *testing.T
	rng   mixDice // for the test's own goroutine
	began time.Time

	cfg     pool.Config[*mixJob]
	batch   pool.BatchConfig[*mixJob]
	leaky   bool
	crashes bool // the functions in cfg sometimes panic or call Goexit
	dawdles bool // and sometimes take time
	failing int  // the percentage of attempts that fail

	p       *pool.Pool[*mixJob]
	fn      *pool.Func[*mixJob, int] // nil if the pool has batches
	callers sync.WaitGroup

	mu                      sync.Mutex // guards the rest, and the state of jobs, keys and limiters
	jobs                    []*mixJob
	keys                    []*mixKey
	limiters                []*mixLimiter
	attempts                [][]*mixJob // in the order in which they started
	bucket                  *ideal
	workers, mostWorkers    int
	running, dawdling       int
	paused, closed, stopped bool
	trace                   []mixEvent
}

// A mixEvent is one line of the story that a failure prints.
type mixEvent struct {
	at     time.Duration
	format string
	args   []any
}

func (m *mix) note(format string, args ...any) {
	m.trace = append(m.trace, mixEvent{time.Since(m.began), format, args})
}

// expect fails the test unless ok. Only the first failure is told, as the rest follow from it.
func (m *mix) expect(ok bool, format string, args ...any) {
	if ok || m.t.Failed() {
		return
	}
	m.t.Helper()
	var story strings.Builder
	for _, e := range m.trace {
		fmt.Fprintf(&story, "%14v %s\n", e.at, fmt.Sprintf(e.format, e.args...))
	}
	m.t.Errorf("at %v: %s\n%s", time.Since(m.began), fmt.Sprintf(format, args...), &story)
}

func (m *mix) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// await calls f, and fails the test unless it ends within a day.
func (m *mix) await(what string, f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	select {
	case <-done:
	case <-time.After(24 * time.Hour):
		m.locked(func() { m.expect(false, "%s never ended", what) })
		m.t.FailNow()
	}
}

type mixDice struct{ *rand.Rand }

func newMixDice(seed uint64) mixDice { return mixDice{rand.New(rand.NewPCG(seed, 1))} }

func (d mixDice) fork() mixDice { return newMixDice(d.Uint64()) }

func (d mixDice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d mixDice) upTo(most time.Duration) time.Duration {
	return 1 + time.Duration(d.Int64N(int64(most)))
}

func mixLater(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
