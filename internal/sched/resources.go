package sched

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/drip/drip/internal/credit"
	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

const (
	// prompt is how long a fetch may take, for a resource that is not short. Meanwhile
	// the attempt that it is for keeps its turn and its worker.
	prompt = 10 * time.Millisecond

	// instant is how long a fetch may take from a key's own quota or cap that has enough to hand.
	// Meanwhile the flow keeps its turn at a shared resource that is short. Otherwise it
	// could never have two turns in a row there, whatever its weight or its costs.
	instant = 250 * time.Microsecond

	// slowRate is the most permits a second at which the pool loses nothing by waiting an
	// instant. Up to it, a flow keeps its turn at the rate in the same way.
	slowRate = 1000

	// shortFor is how long after a wait for it a resource is still taken to be short.
	shortFor = time.Second
)

// resources gets each attempt its quotas and caps.
type resources struct {
	*state
	out   *outbox
	all   []*resource
	batch []*Job // scratch
}

func newResources(s *state, out *outbox) resources {
	rs := resources{state: s, out: out}
	for i, r := range s.Resources {
		l := line{reason: r.Reason, bottleneck: byRate, resource: i}
		if r.Slots {
			l.bottleneck = byWorkers
		}
		added := &resource{Resource: r, line: l}
		if added.lines = []*line{&added.line}; !r.PerKey {
			added.line.shared = &added.shared
		}
		rs.all = append(rs.all, added)
	}
	return rs
}

// estimate is cost for f's next attempt, in constant time. It is exact for a single job.
func (rs *resources) estimate(r *resource, f *flow) int {
	if !r.Priced {
		return 1
	}
	jobs := min(f.ready.Len(), rs.batchLimit(f))
	return min(rs.front(f).size.Costs[r.index()], math.MaxInt/jobs) * jobs
}

// hasten puts j, which a handler waits for, ahead of the jobs that need more slots. They may
// be waiting for the ones which that handler holds.
func (rs *resources) hasten(j *Job) {
	need := 0
	for _, r := range rs.all {
		if r.Slots && r.Priced {
			need = credit.Sum(need, j.size.Costs[r.index()])
			j.priority, j.alone = math.MaxInt-need, true
		}
	}
}

func (rs *resources) isShort(r *resource) bool { return rs.now < r.shortUntil }

// lineFor returns the resource that f, which has passed its key's gates, has to wait for, or nil.
// A key's own quota is fetched from here on, since nobody else is kept from it.
func (rs *resources) lineFor(f *flow) *resource {
	var own, first *resource
	for _, r := range rs.all {
		switch u := r.usedBy(f); {
		case r.PerKey:
			if !r.Slots && u.fetch == nil && u.balance() == 0 && rs.estimate(r, f) > 0 {
				rs.batch = rs.cut(f, rs.batch[:0])
				rs.fetch(r, f, r.cost(rs.batch), 0)
			}
			if u.fetch != nil {
				if own = r; !u.fetch.keepsTurn {
					return r
				}
			}
		case rs.isShort(r) && rs.estimate(r, f) > 0 && (first == nil || f.line != nil && f.line.shared == &r.shared):
			first = r
		}
	}
	return cmp.Or(first, own)
}

// needsBefore returns the shared resources ahead of r that f needs.
func (rs *resources) needsBefore(r *resource, f *flow) (needs uint64) {
	for _, earlier := range rs.all[:r.index()] {
		if !r.PerKey && !earlier.PerKey && rs.estimate(earlier, f) > 0 {
			needs |= earlier.bit()
		}
	}
	return needs
}

// awaitedBy returns the earlier resource whose fetch the flows in l have to wait for, or nil.
// Once one flow is in its line, the rest stay where they are: to move them all for each fetch would be quadratic.
func (rs *resources) awaitedBy(l *line) *resource {
	f := l.First().Value
	for _, r := range rs.all[:l.resource] {
		fetch := r.shared.fetch
		if l.needs&r.bit() != 0 && fetch != nil && fetch.priority >= f.rank.Rank && r.hasWaiters() && r.shared.balance() < rs.estimate(r, f) {
			return r
		}
	}
	return nil
}

// isOpen reports whether the flows in l wait for no earlier resource. Only such a flow may have a
// say in a fetch: one that could not use it would cancel it again and again.
func (rs *resources) isOpen(l *line) bool { return rs.awaitedBy(l) == nil }

// isNeededLater reports whether a flow in line for a later resource needs r too.
func (rs *resources) isNeededLater(r *resource) bool {
	return slices.ContainsFunc(rs.all[r.index()+1:], func(later *resource) bool {
		return later.first(func(l *line) bool { return l.needs&r.bit() != 0 }) != nil
	})
}

// place returns f's place in r's line.
func (rs *resources) place(r *resource, f *flow) order.Key {
	if r.PerKey {
		return f.rank
	}
	u := &f.uses[r.index()]
	return r.clock.stamp(&u.tag, f.rank.Rank, u.bias.correct(rs.estimate(r, f))*f.step)
}

// acquire gets what f's next attempt needs. It returns the first resource that f has to wait for, or nil.
func (rs *resources) acquire(f *flow) *resource {
	rs.batch = rs.cut(f, rs.batch[:0])
	// Nothing is got only to be kept. A more urgent flow does get it, or it could go back and
	// forth between two lines, cancelling each fetch as another flow begins the next.
	for _, r := range rs.all {
		if fetch := r.shared.fetch; fetch != nil && fetch.priority >= f.rank.Rank && rs.isShort(r) && r.cost(rs.batch) > 0 && r.index() >= f.line.resource {
			return r
		}
	}
	for _, r := range rs.all {
		cost, u := r.cost(rs.batch), r.usedBy(f)
		if cost == 0 {
			continue
		}
		if rs.isShort(r) && r.index() > f.line.resource { // it has yet to take its turn here
			return r
		}
		if u.expires != 0 && rs.now >= u.expires {
			rs.giveBack(r, u)
		}
		have := max(u.balance()-rs.setAside(r, f), 0)
		if have < cost && (u.fetch != nil || !rs.try(r, f, cost, have)) {
			return r
		}
	}
	return nil
}

// setAside returns how much of r is kept for flows other than f, which have had their
// turn at it and are now fetching a later resource.
func (rs *resources) setAside(r *resource, f *flow) (n int) {
	if r.PerKey || r.Slots {
		return 0
	}
	for _, later := range rs.all[r.index()+1:] {
		if first := later.first(rs.isOpen); later.shared.fetch != nil && first != nil && first != f {
			n = credit.Sum(n, rs.estimate(r, first))
		}
	}
	return n
}

// try makes up f's shortfall on the spot if it can. Otherwise it begins a fetch, and reports false.
func (rs *resources) try(r *resource, f *flow, cost, have int) bool {
	// Got in parts, the cost could be more than the limit ever allows. These two kinds lose nothing by a refund.
	if u := r.usedBy(f); have > 0 && cost > u.largest && (r.Local != nil || u.expires != 0) {
		rs.giveBack(r, u)
		have = 0
	}
	if r.Local != nil {
		if _, ok := r.Local.TryN(cost - have); ok {
			r.shared.largest = max(r.shared.largest, cost-have)
			r.shared.permits.Add(cost-have, nil)
			r.shared.payer = rs.front(f).Ref()
			return true
		}
		r.shortUntil = pace.Never
	}
	rs.fetch(r, f, cost, have)
	return false
}

// fetch asks for what the jobs in rs.batch lack of their cost.
func (rs *resources) fetch(r *resource, f *flow, cost, have int) {
	u := r.usedBy(f)
	if r.Slots { // waiting for some while holding others could deadlock
		rs.giveBack(r, u)
		have = 0
	}
	u.payer = rs.front(f).Ref()
	u.fetch = &Fetch{Resource: r.index(), N: cost - have, Key: f.key.Key, began: rs.now, cost: cost, priority: f.rank.Rank}
	f.refs++
	if r.Priced { // or newcomers could keep the batch from ever being paid for
		f.most = len(rs.batch)
	}
	u.fetch.keepsTurn = r.PerKey && !u.slow
	if r.PerKey && r.Slots {
		u.fetch.reserves = true
		rs.reserved++
	}
	if rs.isShort(r) {
		u.fetch.shortUntil, r.shortUntil = r.shortUntil, pace.Never
		r.clock.serve(&f.uses[r.index()].tag)
	}
	rs.out.post(Event{Kind: FetchWanted, Fetch: u.fetch, Payer: u.payer})
}

// fetched takes in the result of a fetch that was made for f.
func (rs *resources) fetched(f *flow, fetch *Fetch) {
	r := rs.all[fetch.Resource]
	u := r.usedBy(f)
	rs.unreserve(fetch)
	u.fetch, u.slow = nil, rs.now-fetch.began >= instant
	f.refs--
	if r.shortUntil == pace.Never {
		if r.shortUntil = pace.Add(rs.now, shortFor); !u.slow { // that was no wait
			r.shortUntil = min(r.shortUntil, cmp.Or(fetch.shortUntil, pace.Never))
		}
	}
	switch payer := u.payer.Waiting(); {
	case fetch.Got:
		u.deposit(rs.now, fetch, r.Slots)
	case fetch.Err != nil && payer != nil && payer.stage == ready && payer == rs.front(f):
		rs.decline(r, f, fetch)
	}
}

// decline fails f's next attempt. A batch that costs more than can ever be granted is halved instead.
func (rs *resources) decline(r *resource, f *flow, fetch *Fetch) {
	rs.batch = rs.cut(f, rs.batch[:0])
	switch {
	case fetch.TooLarge && r.cost(rs.batch) < fetch.N: // it has become cheaper meanwhile
	case fetch.TooLarge && r.Priced && len(rs.batch) > 1:
		f.most = len(rs.batch) / 2
	default:
		f.declined, f.declinedJob = fetch.Err, rs.batch[0].Ref()
	}
}

func (rs *resources) unreserve(fetch *Fetch) {
	if fetch.keepsTurn = false; fetch.reserves {
		fetch.reserves = false
		rs.reserved--
	}
}

// grant takes what an attempt of f needs out of each account.
func (rs *resources) grant(f *flow, a *Attempt) {
	for _, r := range rs.all {
		u, t := r.usedBy(f), &f.uses[r.index()].tag
		a.Grants = append(a.Grants, u.take(&r.Resource, r.cost(a.Jobs)))
		if r.cost(a.Jobs) > 0 && u.fetch == nil { // anything that is left is nobody's
			u.payer = Ref{}
		}
		r.clock.serve(t)
		*t = tag{}
	}
}

// learn records what an attempt of f really used.
func (rs *resources) learn(f *flow, a *Attempt) {
	for i, used := range a.Used {
		if estimate := a.Grants[i].N; used >= 0 && estimate > 0 {
			f.uses[i].bias.learn(estimate, used)
		}
	}
}

// review cancels u's fetch, and gives back what it has in hand, if they are not needed. next
// is the flow that would draw on it next, if one is known, and idle says that none could.
// It returns when to look again.
func (rs *resources) review(r *resource, u *usage, next *flow, idle bool) time.Duration {
	if u.fetch == nil && u.balance() == 0 {
		return pace.Never
	}
	payer := u.payer.get()
	merging := payer != nil && payer.stage == mergeTarget
	waits := merging || payer != nil && payer.stage == ready && (r.PerKey || payer.flow.line.isPastKeyGates())
	idle = idle && !merging

	switch {
	case u.balance() == 0 || r.Slots:
	case u.balance() <= rs.setAside(r, nil):
		u.staleAt = 0
	case !waits && u.staleAt == 0:
		u.staleAt = pace.Add(rs.now, keepFor)
	}
	stale := u.staleAt != 0 && rs.now >= u.staleAt
	if stale {
		u.misses++
	}
	if idle || stale {
		rs.giveBack(r, u)
	}

	again := pace.Never
	if u.staleAt != 0 {
		again = u.staleAt
	}
	f := u.fetch
	if f == nil || f.cancelled {
		return again
	}
	// Being overtaken by an equal never cancels a fetch, or a dear job could starve.
	alone := waits && payer.flow == next && next.ready.Len() == 1 && !merging // the rest of its batch has left
	cheaper := next != nil && rs.estimate(r, next) < f.cost && (next.rank.Rank > f.priority || !waits || alone)
	if idle || stale || cheaper || next == nil && !merging && rs.isShort(r) && !rs.isNeededLater(r) {
		f.cancelled = true
		rs.unreserve(f)
		rs.out.post(Event{Kind: FetchUnwanted, Fetch: f})
		return again
	}
	if slowAt := f.began + instant; rs.now < slowAt && f.keepsTurn {
		return min(again, slowAt)
	}
	f.keepsTurn = false
	if slowAt := f.began + prompt; rs.now < slowAt && (f.reserves || !r.PerKey && !rs.isShort(r)) {
		return min(again, slowAt)
	}
	if rs.unreserve(f); !r.PerKey {
		r.shortUntil = pace.Never
	}
	return again
}

// reviewOwn is review for each resource of which f has its own.
func (rs *resources) reviewOwn(f *flow) time.Duration {
	again, next := pace.Never, f
	if f.ready.Len() == 0 {
		next = nil
	}
	for _, r := range rs.all {
		if r.PerKey {
			again = min(again, rs.review(r, r.usedBy(f), next, next == nil || f.paused || rs.paused))
		}
	}
	return again
}

func (rs *resources) giveBack(r *resource, u *usage) {
	if u.balance() == 0 {
		return
	}
	if g, owed := u.empty(&r.Resource); owed {
		rs.out.post(Event{Kind: Unused, Grant: g})
	}
}

// isPastKeyGates reports whether the flows in l wait only for resources, a worker or the rate.
func (l *line) isPastKeyGates() bool { return l != nil && (l.resource >= 0 || l.reason == "") }
