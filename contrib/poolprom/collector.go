// Package poolprom reports a pool to Prometheus.
//
// [Metrics] has every figure, and histograms of waiting and running time.
// [NewCollector] has the main figures, and needs nothing in the pool's Config.
// Both read Stats and Waits once for each scrape.
//
// Every metric begins with drip_pool_ and has a "pool" label, and any number of
// pools can share a registry. No label holds a key, so the number of series is
// fixed. To see what holds a pool back, graph
//
//	rate(drip_pool_wait_seconds_total[5m])
//
// which is how many keys were waiting, on average, for each reason. A pool without
// keys has one, so there it is a share of the time.
package poolprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/drip/drip/pool"
)

const prefix = "drip_pool_"

// NewCollector returns a collector for p, whose metrics have the label pool=name.
// Register refuses a second with the same name, and a name that is not UTF-8.
func NewCollector[T any](p *pool.Pool[T], name string) prometheus.Collector {
	return &collector{report{name, mainFigures}, func() reading { return read(p) }}
}

type collector struct {
	report
	read func() reading
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) { c.send(c.read(), metrics) }

// A reading is what a pool says of itself at one scrape.
type reading struct {
	pool.Stats
	waits []pool.Wait
}

func read[T any](p *pool.Pool[T]) reading { return reading{p.Stats(), p.Waits()} }

// A report turns a reading of one pool into metrics.
type report struct {
	name    string
	figures func(reading) []figure
}

func (r report) Describe(descs chan<- *prometheus.Desc) {
	for _, f := range r.figures(reading{}) {
		descs <- r.describe(f)
	}
}

func (r report) send(s reading, metrics chan<- prometheus.Metric) {
	for _, f := range r.figures(s) {
		desc := r.describe(f)
		for labelValue, value := range f.values {
			var labelValues []string
			if f.label != "" {
				labelValues = []string{labelValue}
			}
			m, err := prometheus.NewConstMetric(desc, f.kind, value, labelValues...)
			if err != nil {
				m = prometheus.NewInvalidMetric(desc, err)
			}
			metrics <- m
		}
	}
}

func (r report) describe(f figure) *prometheus.Desc {
	var labels []string
	if f.label != "" {
		labels = []string{f.label}
	}
	return prometheus.NewDesc(prefix+f.name, f.help, labels, prometheus.Labels{"pool": r.name})
}
