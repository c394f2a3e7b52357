// Package poolprom reports a pool's Stats to Prometheus.
//
// Its collector reads them once for each scrape, so it costs the jobs nothing.
// Every metric begins with drip_pool_ and has a "pool" label, and any number of
// pools can share a registry. To see what holds a pool back, graph
//
//	rate(drip_pool_held_seconds_total[5m])
//
// which is the share of the time that jobs waited, by="rate" or by="workers".
package poolprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/drip/drip/pool"
)

// NewCollector returns a collector for p, whose metrics have the label pool=name.
// Register refuses a second with the same name, and a name that is not UTF-8.
func NewCollector[T any](p *pool.Pool[T], name string) prometheus.Collector {
	describe := func(metric, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("drip_pool_"+metric, help, labels, prometheus.Labels{"pool": name})
	}
	return &collector{
		stats:    p.Stats,
		workers:  describe("max_workers", "Most jobs that may run at once."),
		capacity: describe("capacity", "Most jobs that may be waiting or delayed."),
		rate:     describe("max_starts_per_second", "Rate of the pool's own limit; +Inf if it has none."),
		paused:   describe("paused", "1 if the pool is paused."),
		jobs:     describe("jobs", "Jobs in the pool.", "state"),
		keys:     describe("keys", "Keys that have jobs or are still refilling."),
		accepted: describe("jobs_accepted_total", "Jobs taken in."),
		rejected: describe("jobs_rejected_total", "Jobs refused because the pool or their key was full, or the pool closed."),
		ended:    describe("jobs_ended_total", "Jobs that have left the pool.", "result"),
		retries:  describe("retries_total", "Failed attempts that went back to wait."),
		held:     describe("held_seconds_total", "Time for which jobs were waiting, by what they lacked.", "by"),
	}
}

type collector struct {
	stats func() pool.Stats

	workers, capacity, rate, paused, jobs, keys *prometheus.Desc
	accepted, rejected, ended, retries, held    *prometheus.Desc
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, descs) }

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	sender := func(kind prometheus.ValueType) func(*prometheus.Desc, float64, ...string) {
		return func(desc *prometheus.Desc, value float64, labels ...string) {
			m, err := prometheus.NewConstMetric(desc, kind, value, labels...)
			if err != nil {
				m = prometheus.NewInvalidMetric(desc, err)
			}
			metrics <- m
		}
	}
	s, gauge, counter := c.stats(), sender(prometheus.GaugeValue), sender(prometheus.CounterValue)
	var paused float64
	if s.Paused {
		paused = 1
	}
	gauge(c.workers, float64(s.Workers))
	gauge(c.capacity, float64(s.Capacity))
	gauge(c.rate, s.Rate.PerSecond())
	gauge(c.paused, paused)
	gauge(c.jobs, float64(s.Waiting), "waiting")
	gauge(c.jobs, float64(s.Delayed), "delayed")
	gauge(c.jobs, float64(s.Running), "running")
	gauge(c.keys, float64(s.Keys))
	counter(c.accepted, float64(s.Accepted))
	counter(c.rejected, float64(s.Rejected))
	counter(c.ended, float64(s.Succeeded), "succeeded")
	counter(c.ended, float64(s.Failed), "failed")
	counter(c.ended, float64(s.Withdrawn), "withdrawn")
	counter(c.retries, float64(s.Retried))
	counter(c.held, s.HeldByRate.Seconds(), "rate")
	counter(c.held, s.HeldByWorkers.Seconds(), "workers")
}
