package sched

import (
	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

// list puts j in the one list of its lane that its due time and its ID call for.
func (s *Schedule) list(j *Job) {
	l := j.lane
	switch {
	case j.due > s.now:
		j.state = delayed
		l.delayed.Set(&j.place, j.due)
		s.delayed++
		if j.backingOff {
			l.backingOff++
		}
	case j.identity != nil && j.identity.running:
		j.state, j.backingOff = behind, false
		l.behind.Set(&j.place, order.Key{})
	default:
		s.listReady(j)
	}
}

func (s *Schedule) listReady(j *Job) {
	l := j.lane
	j.state, j.backingOff = ready, false
	if j.turn == 0 {
		j.turn = s.count()
	}
	l.ready.Set(&j.place, order.Key{Rank: s.rankInLane(j), Seq: j.turn})
	l.bytes += int64(j.bytes)
	if s.byAge {
		l.ages.Set(&j.marked().age, j.due)
	}
	if s.cfg.Failures > 0 {
		l.probes.Set(&j.marked().probe, order.Key{Rank: -j.runs, At: -j.seq})
	}
}

// rankInLane returns j's priority among the jobs of its own lane. An ordered lane has none.
func (s *Schedule) rankInLane(j *Job) int {
	if s.cfg.Ordered {
		return 0
	}
	return j.priority
}

// unlist undoes list.
func (s *Schedule) unlist(j *Job) {
	l := j.lane
	switch j.state {
	case delayed:
		l.delayed.Remove(&j.place)
		s.delayed--
		if j.backingOff {
			l.backingOff--
		}
	case behind:
		l.behind.Remove(&j.place)
	case aside:
		s.aside--
		l.aside--
	case ready:
		l.ready.Remove(&j.place)
		l.bytes -= int64(j.bytes)
		if j.marks != nil {
			l.ages.Remove(&j.marks.age)
			l.probes.Remove(&j.marks.probe)
		}
		if j.billed {
			j.billed = false
			s.strike(l, j)
		}
	}
}

// watch puts j in the queues from which a waiting job is dropped.
func (s *Schedule) watch(j *Job) {
	if j.expires != pace.Never && j.state != blocked {
		s.expiry.Set(&j.marked().expiry, j.expires)
	}
	if j.deadline != pace.Never {
		j.lane.deadlines.Set(&j.marked().deadline, j.deadline)
	}
	if s.cfg.Shed && j.state != blocked {
		j.lane.victims.Set(&j.marked().victim, order.Key{Rank: ^j.priority, Seq: j.seq})
	}
}

// unwatch undoes watch.
func (s *Schedule) unwatch(j *Job) {
	if m := j.marks; m != nil {
		s.expiry.Remove(&m.expiry)
		j.lane.deadlines.Remove(&m.deadline)
		j.lane.victims.Remove(&m.victim)
	}
}
