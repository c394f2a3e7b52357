package sched

import (
	"slices"
	"time"

	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

// A router keeps each flow in the line of the gate at which it has to wait, and picks the
// flow that goes next. It moves flows, and never jobs.
type router struct {
	state
	flows     flows
	admission admission
	resources resources
	lines     lines
	out       outbox

	flowGates, poolGates gates
	batchLine            *line // nil without MaxWait

	ownFetch *Fetch // of a key's own resource, for which it keeps its turn at the rate

	parked int64               // flows so far, so that those who park at one gate keep their order
	wakes  order.Timers[*flow] // when to place each flow again
	nextAt time.Duration       // when a gate of the pool will give next another answer
	pollAt time.Duration       // when a resource, or a blocked job, has to be looked at again
}

func (rt *router) init(c Config) {
	rt.nextAt, rt.pollAt = pace.Never, pace.Never
	rt.state = state{Config: c, deadline: pace.Never, rate: pace.NewBucket(c.Rate, c.Burst)}
	rt.flows.state, rt.admission.state, rt.lines.state = &rt.state, &rt.state, &rt.state
	rt.flows.spare.Most = 256
	rt.resources = newResources(&rt.state, &rt.out)
	rt.flowGates, rt.poolGates = newGates(&c)
	rt.batchLine = rt.flowGates.line("batch")

	ls := &rt.lines
	for _, g := range slices.Concat(rt.flowGates, rt.poolGates) {
		ls.named = append(ls.named, &g.line)
	}
	for _, r := range rt.resources.all {
		ls.named = append(ls.named, &r.line)
	}
	ls.ready.resource, ls.probing.resource = -1, -1
	ls.workers, ls.rate, ls.breaker = rt.poolGates.line("workers"), rt.poolGates.line("rate"), rt.flowGates.line("breaker")
	ls.blocker = ls.workers
	if !c.Keyed {
		rt.flows.only = rt.flows.open("", 0)
	}
}

// place puts f in the line of the gate at which it has to wait, and lets go of it if it is no longer needed.
func (rt *router) place(f *flow) {
	wake := pace.Never
	if f.ready.Len() == 0 {
		rt.lines.move(f, nil, order.Key{})
		if f.jobsDue() == 0 {
			f.rest()
		}
	} else {
		wake = rt.route(f)
	}
	if len(rt.Resources) > 0 {
		wake = min(wake, rt.resources.reviewOwn(f))
	}
	if busy := f.jobsDue() > 0; busy != f.busy {
		if f.busy = busy; busy {
			rt.busy++
		} else {
			rt.busy--
		}
	}
	if f.room.isInUse() {
		j := f.firstBlocked()
		rt.admission.place(f, j != nil && rt.passesKeyGates(j, &wake))
	}
	unused := f.refs == 0 && !f.paused
	if unused {
		wake = rt.flows.keptUntil(f)
	} else {
		f.idleSince = pace.Never
	}
	if wake != pace.Never {
		rt.wakes.Set(&f.wake, wake)
		return
	}
	if rt.wakes.Remove(&f.wake); unused && f != rt.flows.only {
		rt.flows.retire(f)
	}
}

// route is place for a flow that has a ready job. It returns when f is to be placed again.
func (rt *router) route(f *flow) time.Duration {
	ls, priority := &rt.lines, f.ready.First().Value.priority
	if f.declined != nil && f.declinedJob.Waiting() != rt.front(f) {
		f.declined = nil
	}
	if l, until := rt.flowGates.ask(&rt.state, f, f.line); l != nil {
		if f.rank.Rank = priority; l != f.line {
			rt.parked++
			ls.move(f, l, order.Key{Seq: rt.parked})
		}
		return until
	}
	f.rank = ls.turns.stamp(&f.turn, priority, f.step)
	var r *resource
	if len(rt.Resources) > 0 && f.declined == nil {
		r = rt.resources.lineFor(f)
	}
	switch {
	case r != nil:
		rt.queueFor(r, f)
	case ls.isProbe(f):
		ls.move(f, &ls.probing, f.rank)
	default:
		ls.move(f, &ls.ready, f.rank)
	}
	return pace.Never
}

// queueFor puts f in line for r, with the flows that need the same earlier resources.
func (rt *router) queueFor(r *resource, f *flow) {
	needs := rt.resources.needsBefore(r, f)
	i := slices.IndexFunc(r.lines, func(l *line) bool { return l.needs == needs })
	if i < 0 {
		l := &line{reason: r.line.reason, bottleneck: r.line.bottleneck, resource: r.index(), shared: r.line.shared, needs: needs}
		i, r.lines, rt.lines.named = len(r.lines), append(r.lines, l), append(rt.lines.named, l)
	}
	rt.lines.move(f, r.lines[i], rt.resources.place(r, f))
}

// reopen places every flow in l again, in order.
func (rt *router) reopen(l *line) {
	if l.Len() > 0 {
		rt.placeAll(slices.Collect(l.All()))
	}
}

func (rt *router) placeAll(flows []*flow) {
	for _, f := range flows {
		rt.place(f)
	}
}

// placeEvery places all flows again. Those that wait for the pool's pause keep their order.
func (rt *router) placeEvery() {
	rt.reopen(rt.flowGates.line("pause"))
	rt.reopen(&rt.lines.ready)
	rt.placeAll(rt.flows.all())
}

// best returns the flow whose turn it is, of those that have nothing to wait for but the pool; or nil.
func (rt *router) best() (best *flow) {
	consider := func(f *flow) {
		if f != nil && (best == nil || f.rank.Before(best.rank)) {
			best = f
		}
	}
	if first := rt.lines.ready.First(); first != nil {
		best = first.Value
	}
	if first := rt.lines.probing.First(); first != nil && !rt.lines.probesAreFull() {
		consider(first.Value)
	}
	for _, r := range rt.resources.all {
		if !r.PerKey && r.shared.fetch == nil {
			consider(r.first(rt.resources.isOpen))
		}
	}
	return best
}

// next is Schedule.Next.
func (rt *router) next() (j *Job, free bool) {
	ls := &rt.lines
	rt.nextAt = pace.Never
	if fetch := rt.ownFetch; fetch != nil && fetch.keepsTurn && rt.now < fetch.began+instant {
		rt.nextAt = fetch.began + instant
		return nil, false
	}
	rt.ownFetch = nil
	for f := rt.best(); f != nil; f = rt.best() {
		if ls.isProbe(f) && ls.probesAreFull() {
			ls.move(f, &ls.probing, f.rank)
			continue
		}
		if f.declined != nil && f.declinedJob.Waiting() != rt.front(f) { // a shared breaker has changed its next job
			rt.place(f)
			continue
		}
		if l, until := rt.poolGates.ask(&rt.state, f, ls.blocker); l != nil {
			ls.blocker, rt.nextAt = l, until
			return nil, false
		}
		var r *resource
		if len(rt.Resources) > 0 && f.declined == nil {
			r = rt.resources.acquire(f)
		}
		switch {
		case r == nil:
			if ls.blocker = ls.rate; rt.Rate == pace.Unlimited {
				ls.blocker = ls.workers
			}
			return rt.front(f), f.declined != nil
		case r.PerKey:
			if rt.place(f); r.keepsTurn(f) {
				ls.blocker = &r.line
				return nil, false
			}
			if fetch := r.usedBy(f).fetch; fetch != nil && fetch.keepsTurn && rt.Rate.PerSecond() <= slowRate {
				rt.ownFetch = fetch
				return rt.next()
			}
		case rt.resources.isShort(r):
			rt.queueFor(r, f)
			rt.review(r)
		default: // its fetch may be back in a moment
			ls.blocker = &r.line
			return nil, false
		}
	}
	for _, r := range rt.resources.all {
		if f := r.first(func(*line) bool { return true }); f != nil && !r.PerKey && r.shared.fetch == nil {
			ls.blocker = &rt.resources.awaitedBy(f.line).line
		}
	}
	return nil, false
}

// review keeps the line of a shared resource full while that is short, and empty otherwise.
func (rt *router) review(r *resource) {
	rs, ls := &rt.resources, &rt.lines
	idle := ls.ready.Len()+ls.probing.Len() == 0 && !slices.ContainsFunc(rs.all, (*resource).hasWaiters)
	rt.pollAt = min(rt.pollAt, rs.review(r, &r.shared, r.first(rs.isOpen), idle))
	short := rs.isShort(r)
	switch {
	case short && !r.lined:
		rt.reopen(&ls.ready)
		if payer := r.shared.payer.Waiting(); payer != nil {
			r.clock.serve(&payer.flow.uses[r.index()].tag)
		}
	case !short:
		for _, l := range r.lines {
			rt.reopen(l)
		}
	}
	if r.lined = short; short && r.hasWaiters() {
		rt.pollAt = min(rt.pollAt, r.shortUntil)
	}
}

// nextToAdmit returns a blocked job that there is room for, or that could start at once; or nil.
func (rt *router) nextToAdmit() *Job {
	a := &rt.admission
	if j := a.next(); j != nil {
		return j
	}
	if first := a.startable.First(); first != nil && rt.startsAtOnce(first.Value) {
		return first.Value.firstBlocked()
	}
	return nil
}

// passesKeyGates reports whether j, which is not yet admitted, would be its flow's next job
// and pass that flow's gates. If it has to wait for a time, wake is lowered to that.
func (rt *router) passesKeyGates(j *Job, wake *time.Duration) bool {
	if j.later || !rt.admission.keyMayPassThrough(j.flow) || j.identity != nil && j.identity.running != nil {
		return false
	}
	l, until := rt.flowGates.ask(&rt.state, j.flow, nil)
	if wake != nil {
		*wake = min(*wake, until)
	}
	return l == nil
}

// startsAtOnce reports whether the pool would start a job of f now, were it let in without room.
func (rt *router) startsAtOnce(f *flow) bool {
	if !rt.admission.mayPassThrough(f) || rt.best() != nil {
		return false
	}
	l, until := rt.poolGates.ask(&rt.state, f, nil)
	if l == nil {
		if until = rt.rate.Due(1); until <= rt.now {
			return true
		}
	}
	rt.pollAt = min(rt.pollAt, until)
	return false
}
