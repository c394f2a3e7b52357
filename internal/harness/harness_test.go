package harness

import (
	"flag"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

var (
	seeds = flag.Uint64("seeds", 30, "how many seeds each test tries")
	first = flag.Uint64("first", 0, "the first of those seeds")
)

const (
	ms    = time.Millisecond
	day   = 24 * time.Hour
	never = time.Duration(math.MaxInt64 / 2)
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// forEachSeed runs test in a bubble for each seed. A bubble fails if a goroutine is left.
func forEachSeed(t *testing.T, test func(*story)) {
	for seed := *first; seed < *first+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(&story{t: t, seed: seed, dice: newDice(seed, 0), began: time.Now()})
			})
		})
	}
}

// A story is all that happens under one seed, to one pool or to several in turn.
type story struct {
	t     *testing.T
	seed  uint64
	dice  dice // for the test's own goroutine
	began time.Time

	mu     sync.Mutex // guards the rest, and the whole model
	events []event
	lastID int
}

type event struct {
	at     time.Duration
	format string
	args   []any
}

func (s *story) now() time.Duration { return time.Since(s.began) }

func (s *story) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// note adds an event, and returns its number.
func (s *story) note(format string, args ...any) int {
	s.events = append(s.events, event{s.now(), format, args})
	const mostAtOnce = 200_000
	if n := len(s.events); n > mostAtOnce && s.events[n-mostAtOnce].at == s.now() { // nothing else would end the test
		fmt.Printf("seed %d spins, and no time passes:\n%s", s.seed, tell(s.events[:n-mostAtOnce+100]))
		os.Exit(1) // the pool would recover from a panic
	}
	return len(s.events)
}

func tell(events []event) string {
	var told strings.Builder
	for _, e := range events {
		fmt.Fprintf(&told, "%14v %s\n", e.at, fmt.Sprintf(e.format, e.args...))
	}
	return told.String()
}

// expect fails the test unless ok. Only the first failure is told, as the rest follow from it.
func (s *story) expect(ok bool, format string, args ...any) {
	if ok || s.t.Failed() {
		return
	}
	s.t.Helper()
	s.t.Errorf("at %v: %s\n%s", s.now(), fmt.Sprintf(format, args...), tell(s.events))
}

type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) fork() dice { return newDice(d.Uint64(), 0) }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) upTo(most time.Duration) time.Duration { return 1 + time.Duration(d.Int64N(int64(most))) }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }
