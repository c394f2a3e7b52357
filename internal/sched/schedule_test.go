package sched

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/drip/drip/internal/pace"
)

var seeds = flag.Uint64("seeds", 40, "how many seeds TestRandomCallsMatchTheModel tries")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRandomCallsMatchTheModel(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			d := newDriver(t, seed)
			for range 300 {
				d.act()
			}
			d.drain()
			d.checkNothingIsLeft()
		})
	}
}

// A driver makes the calls that a pool would, in a random order, on a Schedule and its model.
type driver struct {
	model
	t   *testing.T
	rng *rand.Rand
	s   *Schedule

	pending  []func() // what has begun and may end at any time: attempts, merges, payments, reports
	passedBy map[*modelKey]passers
	books    books
	calls    []string
}

func newDriver(t *testing.T, seed uint64) *driver {
	d := &driver{t: t, rng: rand.New(rand.NewPCG(seed, 0)), passedBy: map[*modelKey]passers{}}
	c := Config{Capacity: 1 + d.rng.IntN(16), Workers: 1 + d.rng.IntN(6), Rate: pace.Unlimited, MaxSize: 1, Shed: d.oneIn(4), Timed: true, Reorders: true}
	d.keys = []*modelKey{{}}
	if c.Keyed = !d.oneIn(4); c.Keyed {
		c.KeyCapacity, c.KeyWorkers, c.Ordered = d.rng.IntN(c.Capacity), d.rng.IntN(3), d.oneIn(3)
		d.keys = []*modelKey{{name: "a"}, {name: "b"}, {name: "c", gap: d.upTo(time.Second)}, {name: "d", gap: d.upTo(time.Second)}}
	}
	if d.oneIn(2) {
		c.MaxSize, c.MaxBytes, c.MaxWait = 2+d.rng.IntN(3), 8*d.rng.IntN(3), d.maybe(time.Second)
	}
	if c.MaxAge = d.maybe(5 * time.Second); d.oneIn(2) {
		c.Failures, c.Cooldown = 1+d.rng.IntN(3), d.upTo(time.Second)
	}
	for range max(d.rng.IntN(7)-3, 0) {
		c.Quotas = append(c.Quotas, Quota{Own: c.Keyed && d.oneIn(2), Priced: d.oneIn(2)})
	}
	if d.oneIn(8) {
		c, d.keys = Config{Capacity: c.Capacity, Workers: c.Workers, Rate: c.Rate, MaxSize: 1}, []*modelKey{{}}
	}
	if c.Ordered {
		c.KeyWorkers = 1
	}
	d.cfg, d.horizon, d.s = c, pace.Never, New(c)
	return d
}

func (d *driver) oneIn(n int) bool { return d.rng.IntN(n) == 0 }

func (d *driver) upTo(most time.Duration) time.Duration {
	return 1 + time.Duration(d.rng.Int64N(int64(most)))
}

func (d *driver) maybe(most time.Duration) time.Duration {
	return d.upTo(most) * time.Duration(d.rng.IntN(2))
}

func (d *driver) expect(ok bool, format string, args ...any) {
	if !ok {
		d.t.Helper()
		d.t.Fatalf("%s\n%+v\nafter %v", fmt.Sprintf(format, args...), d.cfg, d.calls[max(len(d.calls)-30, 0):])
	}
}

// later has f called at some random point to come.
func (d *driver) later(f func()) { d.pending = append(d.pending, f) }

func (d *driver) finishOne() {
	if len(d.pending) > 0 {
		i := d.rng.IntN(len(d.pending))
		f := d.pending[i]
		d.pending = slices.Delete(d.pending, i, i+1)
		f()
	}
}

func (d *driver) act() {
	switch n, k := d.rng.IntN(40), d.keys[d.rng.IntN(len(d.keys))]; {
	case n < 10:
		d.arrive(k, d.drawTerms(k))
	case n < 18:
		d.work()
	case n < 32:
		d.finishOne()
	case n < 36:
		d.advance(d.upTo(time.Second >> d.rng.IntN(4)))
	case n < 38:
		d.withdraw(k)
	case n == 38:
		paused := d.oneIn(3)
		k.paused = paused && !d.closed
		d.s.Pause(k.name, paused)
		d.did("Pause")
	case d.oneIn(15):
		d.close(d.now + d.upTo(5*time.Second))
	default:
		d.cfg.Workers = 1 + d.rng.IntN(6)
		d.s.SetWorkers(d.cfg.Workers)
		d.did("SetWorkers")
	}
	d.admitBlocked()
	d.payUp()
}

// drain works off every job, unless the schedule has a horizon that comes first.
func (d *driver) drain() {
	d.close(pace.Never)
	for steps := 0; len(d.jobs)+len(d.pending) > 0; steps++ {
		d.expect(steps < 10_000, "the jobs never end")
		d.work()
		d.payUp()
		if len(d.pending) == 0 {
			d.advance(d.upTo(time.Second))
		}
		d.finishOne()
	}
	d.payUp()
}

func (d *driver) close(horizon time.Duration) {
	d.closed, d.horizon = true, min(d.horizon, horizon)
	for _, k := range d.keys {
		k.paused = false
	}
	d.s.Close(horizon)
	d.did("Close")
}

// advance goes from one event to the next, as the pool's timer does, and checks that
// NextEvent names each time at which the model changes.
func (d *driver) advance(by time.Duration) {
	until := d.now + by
	if until >= d.horizon {
		d.close(0)
	}
	for d.now < until {
		next := min(d.s.NextEvent(), until)
		d.expect(next > d.now, "an event is overdue")
		d.now = next - 1
		d.compare()
		d.now = next
		d.s.Advance(next)
		d.did("Advance")
	}
}
