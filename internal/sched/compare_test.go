package sched

import (
	"slices"
	"time"

	"github.com/drip/drip/internal/pace"
)

// did follows each verb. It sees to the jobs that were dropped, and compares the schedule with the model.
func (d *driver) did(verb string) {
	d.calls = append(d.calls, verb)
	for _, drop := range d.s.TakeDropped() {
		d.dropped(modelOf(drop.Job), drop.Why)
	}
	d.giveTurns()
	d.forgetTurns()
	d.forgetRelapses()
	d.compare()
	d.checkInvariants()
}

func (d *driver) dropped(j *modelJob, why Reason) {
	switch why {
	case Shed:
	case TryAgain:
		d.expect(j.state == blocked && j.ID != "", "a job was sent round again for nothing")
		d.later(func() { d.arrive(j.key, j.Terms) })
	default:
		d.expect(d.doom(j) == why, "a job was dropped for reason %d, and not %d", why, d.doom(j))
	}
	j.key.shut = j.key.shut || why == Closed && d.cfg.Ordered && j.runs > 0
	if j.state == blocked {
		j.state = arriving
		d.later(func() { d.free(j) })
	} else {
		d.end(j)
	}
}

// forgetTurns lets a key lose its turn once it stops waiting, or its priority changes.
func (d *driver) forgetTurns() {
	for k, passedBy := range d.passedBy {
		if !d.mayStart(k) || d.queue(k)[0].Priority != passedBy.priority || k.open != passedBy.open {
			delete(d.passedBy, k)
		}
	}
}

// forgetRelapses does so for each key that has no jobs and no failures, and so no lane.
func (d *driver) forgetRelapses() {
	for _, k := range d.keys {
		inUse := k.paused || k.failures > 0 || !d.cfg.Keyed ||
			slices.ContainsFunc(d.jobs, func(j *modelJob) bool { return j.key == k }) ||
			slices.ContainsFunc(d.books.open, func(p *Payment) bool { return p.Key == k.name })
		k.relapsing = k.relapsing && inUse
	}
}

// compare checks where each job is, the counts, and which job is next.
func (d *driver) compare() {
	var want Counts
	for _, j := range d.jobs {
		state := d.stateOf(j)
		d.expect(d.doom(j) == 0, "a job should have been dropped, for reason %d", d.doom(j))
		d.expect(j.Job.state == state && j.Job.Attempts() == j.attempts, "a job should be in state %d: %+v", state, *j.Job)
		switch state {
		case delayed:
			want.Delayed++
		case ready, behind, aside:
			want.Waiting++
		case running:
			want.Running++
		}
	}
	for _, k := range d.keys {
		if k.open {
			want.BreakersOpen++
		}
	}
	got := d.s.Counts()
	want.Keys = got.Keys
	d.expect(got == want, "the counts are %+v, and not %+v", got, want)
	d.compareNext()
}

func (d *driver) compareNext() {
	next := modelOf(d.s.Next())
	if len(d.cfg.Quotas) > 0 { // which of them is next depends on what has been paid
		d.expect(next == nil || d.unhindered(next.key), "the next job may not start")
		return
	}
	// A wait for company that ended because the pool was full does not have to begin again.
	d.expect(next == nil || d.unhindered(next.key) && (d.mayStart(next.key) || d.gathers(next.key)), "the next job may not start")
	d.expect(next == nil || next == d.queue(next.key)[0], "the next job is not its key's first")
	for _, k := range d.keys {
		d.expect(!d.mayStart(k) || next != nil && next.Priority >= d.queue(k)[0].Priority, "key %q should be next", k.name)
	}
}

// checkInvariants holds the schedule's own counts to its lists.
func (d *driver) checkInvariants() {
	s := d.s
	var stages [stageCount]int
	expiring, probes := 0, 0
	for _, l := range s.lanes() {
		k := d.keys[slices.IndexFunc(d.keys, func(k *modelKey) bool { return k.name == l.key.Key })]
		jobs := d.where(func(j *modelJob) bool { return j.key == k })
		refs, ids := len(jobs), map[string]bool{}
		for _, p := range d.books.open {
			if p.lane == l {
				refs++
			}
		}
		for _, j := range jobs {
			if id := j.Job.ID(); id != "" {
				ids[id] = true
			}
			if j.state == ready && j.expires != pace.Never {
				expiring++
			}
		}
		if stages[l.stage]++; k.probing {
			probes++
		}
		d.expect(l.refs == refs && l.ids.Len() == len(ids) && l.running == k.running, "lane %q miscounts its jobs", k.name)
		d.expect(l.size == d.size(k) && l.size == l.ready.Len()+l.behind.Len()+l.delayed.Len()+l.aside, "lane %q miscounts its room", k.name)
		d.expect(l.out == len(d.inState(k, running, ended)) && l.bytes == int64(bytesOf(d.queue(k))), "lane %q miscounts what is out or ready", k.name)
		d.expect(l.blocked.Len()+l.merging.Len() == len(d.inState(k, blocked)), "lane %q miscounts its blocked jobs", k.name)
		d.expect(l.place.Queued() == (l.queue != nil), "lane %q is not in its queue", k.name)
	}
	d.expect(s.stages == stages && s.expiry.Len() == expiring && s.probes == probes, "the schedule miscounts its lanes")
}

// checkNothingIsLeft lets the schedule, which has no jobs, forget its keys.
func (d *driver) checkNothingIsLeft() {
	s := d.s
	s.Advance(d.now + memory + time.Minute)
	s.Advance(s.Now() + sweepEvery)
	d.expect(s.Counts() == Counts{} && s.NextEvent() == pace.Never, "something is left: %+v", s.Counts())
	queued := s.gathering.Len() + s.unpaid.Len() + s.failed.Len() + s.unpriced.Len() + s.roomLine.Len() + s.shedLine.Len()
	for _, line := range s.lines {
		queued += line.Len()
	}
	d.expect(queued == 0 && (s.only == nil || s.only.ids.Len() == 0), "a lane or an identity is left")
	d.expect(d.books.unsettled == 0 && d.books.settled == d.books.spent, "the books do not balance: %+v", d.books)
}
