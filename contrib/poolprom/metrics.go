package poolprom

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/drip/drip/pool"
)

// Metrics is a prometheus.Collector for all that one pool can tell: what [NewCollector]
// reports, its open breakers, its expired, shed and merged jobs, and histograms of how
// long attempts wait and run. Make it before the pool, put [Metrics.OnAttempt] in the
// pool's Config, and give the pool to [Metrics.Watch].
type Metrics[T any] struct {
	stats   report
	watched atomic.Pointer[pool.Pool[T]]

	waited                prometheus.Histogram
	ok, throttled, failed prometheus.Histogram // running times
}

// NewMetrics returns metrics that have the label pool=name. Register refuses them
// if the name is taken, by other Metrics or by [NewCollector], or is not UTF-8.
func NewMetrics[T any](name string) *Metrics[T] {
	took := func(result string) prometheus.Histogram {
		return newHistogram("attempt_duration_seconds", "Time that a job spent in the handler, by what the handler returned.",
			prometheus.Labels{"pool": name, "result": result})
	}
	return &Metrics[T]{
		stats: report{name, allFigures},
		waited: newHistogram("attempt_wait_seconds", "Time from when a job fell due, or its backoff ended, until it started.",
			prometheus.Labels{"pool": name}),
		ok: took("ok"), throttled: took("throttled"), failed: took("error"),
	}
}

// newHistogram has buckets up to an hour, since a job can wait that long behind a quota or a breaker.
func newHistogram(name, help string, labels prometheus.Labels) prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: prefix + name, Help: help, ConstLabels: labels,
		Buckets: []float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600},

		NativeHistogramBucketFactor: 1.1, NativeHistogramMaxBucketNumber: 160, NativeHistogramMinResetDuration: time.Hour,
	})
}

// OnAttempt adds an attempt to the histograms. It fits pool.Config.OnAttempt.
func (m *Metrics[T]) OnAttempt(_ T, a pool.Attempt) {
	m.waited.Observe(a.Waited.Seconds())
	switch took := a.Took.Seconds(); {
	case a.Err == nil:
		m.ok.Observe(took)
	case errors.As(a.Err, new(*pool.ThrottledError)):
		m.throttled.Observe(took)
	default:
		m.failed.Observe(took)
	}
}

// Watch has m report p's Stats and Waits, in place of those of any pool before it. Until then m
// has only the histograms, which suits pool.Map and pool.ForEach.
func (m *Metrics[T]) Watch(p *pool.Pool[T]) { m.watched.Store(p) }

// Describe is part of prometheus.Collector.
func (m *Metrics[T]) Describe(descs chan<- *prometheus.Desc) {
	for _, h := range m.histograms() {
		h.Describe(descs)
	}
	m.stats.Describe(descs)
}

// Collect is part of prometheus.Collector.
func (m *Metrics[T]) Collect(metrics chan<- prometheus.Metric) {
	for _, h := range m.histograms() {
		h.Collect(metrics)
	}
	if p := m.watched.Load(); p != nil {
		m.stats.send(read(p), metrics)
	}
}

func (m *Metrics[T]) histograms() []prometheus.Histogram {
	return []prometheus.Histogram{m.waited, m.ok, m.throttled, m.failed}
}
