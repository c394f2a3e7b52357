package adapt_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"github.com/drip/drip/internal/adapt"
)

// A world is a simulated server, and the demand for it. Zero turns a field off.
type world struct {
	work    time.Duration // the mean time that an attempt takes with no load
	sigma   float64       // of its log-normal spread
	swing   float64       // the work takes up to this many times as long, and back, every 20 s
	rare    float64       // the share of attempts that take 100 times as long
	slots   int           // attempts past this many wait in a queue,
	crowded float64       // or else all slow down, by the load to this power
	cached  float64       // the share of attempts that are answered without work or a wait
	network time.Duration // for an answer to come back
	timeout time.Duration // the flow gives up, though the server carries on
	hang    float64       // the share of attempts that never get an answer
	fail    float64       // the share of answers that are errors
	callers int           // the most that the flow has to run at once
	demand  float64       // jobs that arrive in a second, at random
}

func (w world) unloaded() time.Duration {
	return w.network + time.Duration(float64(w.work)*(1+99*w.rare)*(1+max(w.swing, 1))/2)
}

// capacity returns how many attempts a flow under the ceiling could have served in a second.
func (w world) capacity(ceiling int) float64 {
	most := float64(cmp.Or(w.callers, ceiling)) / (w.unloaded().Seconds()*(1-w.hang) + w.timeout.Seconds()*w.hang)
	if w.slots > 0 {
		most = min(most, float64(w.slots)/(w.unloaded()-w.network).Seconds())
	}
	return min(most, cmp.Or(w.demand, most)) * (1 - w.hang) * (1 - w.fail)
}

// A flow runs as many attempts as its search allows, on a simulated clock.
type flow struct {
	world
	search  *adapt.Workers
	ceiling int
	random  *rand.Rand

	timeline
	backlog, running int
	busy             int
	queue            []func()

	served int
	took   time.Duration
}

func newFlow(seed, ceiling int) *flow {
	return &flow{search: adapt.NewWorkers(ceiling), ceiling: ceiling, random: rand.New(rand.NewPCG(uint64(seed), 0))}
}

// A score is how a flow did in one run, apart from the answers that were cached.
type score struct {
	used, latency float64 // as multiples of the capacity and of the unloaded latency
	least, most   int     // of the settled limit
}

// run lets w hold for d.
func (l *flow) run(w world, d time.Duration) score {
	l.world, l.served, l.took = w, 0, 0
	s, end := score{least: math.MaxInt}, l.now+d
	var arrive func()
	arrive = func() {
		if l.backlog++; l.now < end {
			l.after(time.Duration(l.random.ExpFloat64()/w.demand*1e9), arrive)
		}
	}
	if w.demand > 0 {
		arrive()
	}
	for l.after(d, func() {}); l.now < end; {
		s.least, s.most = min(s.least, l.search.Settled()), max(s.most, l.search.Settled())
		for l.running < min(l.search.Limit(), cmp.Or(l.callers, math.MaxInt)) && (l.demand == 0 || l.backlog > 0) {
			l.attempt()
		}
		for ; len(l.queue) > 0 && (l.slots == 0 || l.crowded > 0 || l.busy < l.slots); l.queue = l.queue[1:] {
			l.serve(l.queue[0])
		}
		l.step()
	}
	s.used = float64(l.served) / d.Seconds() / w.capacity(l.ceiling)
	s.latency = float64(l.took) / float64(l.served) / float64(w.unloaded())
	return s
}

func (l *flow) attempt() {
	l.backlog, l.running = max(l.backlog-1, 0), l.running+1
	began, start, ended := l.now, l.search.Start(l.now, l.running), false
	once := func(report func()) func() {
		return func() {
			if !ended {
				ended = true
				l.running--
				report()
			}
		}
	}
	if l.timeout > 0 {
		l.after(l.timeout, once(func() { l.search.TimedOut(start, l.now) }))
	}
	if l.cached > 0 && l.random.Float64() < l.cached {
		l.after(l.network, once(func() { l.search.Served(start, l.now) }))
	} else if l.random.Float64() >= l.hang {
		l.queue = append(l.queue, once(func() {
			if l.random.Float64() >= l.fail {
				l.served, l.took = l.served+1, l.took+l.now-began
				l.search.Served(start, l.now)
			}
		}))
	}
}

func (l *flow) serve(answer func()) {
	l.busy++
	work := float64(l.work) * math.Exp(l.sigma*l.random.NormFloat64()-l.sigma*l.sigma/2)
	work *= 1 + max(l.swing-1, 0)*(1+math.Sin(l.now.Seconds()*math.Pi/10))/2
	if l.random.Float64() < l.rare {
		work *= 100
	}
	if l.crowded > 0 {
		work *= math.Pow(max(1, float64(min(l.busy, l.running))/float64(l.slots)), l.crowded)
	}
	l.after(time.Duration(work), func() {
		l.busy--
		l.after(l.network, answer)
	})
}
