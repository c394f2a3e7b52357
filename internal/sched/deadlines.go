package sched

import (
	"time"

	"github.com/drip/drip/internal/order"
)

// deadlines tells each caller as soon as its job is certain not to start in time.
type deadlines struct {
	*state
	out   *outbox
	ofAll order.Timers[*Deadline] // of all flows, if they share a server
}

func (ds *deadlines) watch(d *Deadline, j *Job, at time.Duration) bool {
	ds.unwatch(d)
	start := max(j.due, ds.opensAt(j.flow))
	if other := j.Duplicate(); other != nil && other.backingOff { // a merge keeps the backoff
		start = max(start, other.due)
	}
	if start > ds.now && start >= at {
		return false
	}
	d.job, d.flow, d.inFlow.Value, d.inServer.Value = j, j.flow, d, d
	if j.flow.deadlines.Set(&d.inFlow, at); ds.SharedServer {
		ds.ofAll.Set(&d.inServer, at)
	}
	return true
}

func (ds *deadlines) unwatch(d *Deadline) {
	if d.flow != nil {
		d.flow.deadlines.Remove(&d.inFlow)
		ds.ofAll.Remove(&d.inServer)
		d.job, d.flow = nil, nil
	}
}

func (ds *deadlines) miss(queue *order.Timers[*Deadline], opens time.Duration) {
	for opens > ds.now && queue.Len() > 0 && queue.Next() <= opens {
		d := queue.First()
		if j := d.job; j.stage != running && j.stage != ended {
			ds.out.post(Event{Kind: Missed, Deadline: d})
		}
		ds.unwatch(d)
	}
}

// check posts the deadlines that f, or its server, will open too late for.
func (ds *deadlines) check(f *flow) {
	ds.miss(&f.deadlines, ds.opensAt(f))
	ds.miss(&ds.ofAll, f.server.opensAt())
}
