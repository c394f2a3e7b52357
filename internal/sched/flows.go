package sched

import (
	"time"

	"github.com/drip/drip/internal/keyed"
	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

const (
	// sweepEvery lets one wake-up forget many keys.
	sweepEvery = 100 * time.Millisecond

	// memory is how long an idle flow keeps its failures and what it has learned.
	memory = 10 * time.Minute

	// mostWeight keeps a flow's steps in virtual time large enough to count.
	mostWeight = 1_000_000
)

// flows makes a flow for each key that is in use, and forgets it afterwards.
type flows struct {
	*state
	keys   keyed.Table[key]
	only   *flow  // the one flow of a pool without keys
	shared server // of all flows, with SharedServer
	spare  order.Spare[flow]
}

// find returns a key's flow, or nil.
func (fs *flows) find(name string) *flow {
	if e := fs.keys.Get(name); e != nil {
		return e.Value.flow
	}
	return nil
}

// open returns a key's flow, which lasts at least until it is next placed. A new one goes
// ahead of the keys that fill the pool, but not ahead of one that they starve.
func (fs *flows) open(name string, admitted int64) *flow {
	if fs.only != nil {
		return fs.only
	}
	e := fs.keys.Get(name)
	if e == nil {
		e = fs.keys.Add(name)
		e.Value.bucket = pace.NewBucket(pace.Unlimited, 1)
	}
	if e.Value.flow != nil {
		return e.Value.flow
	}
	fs.keys.Keep(e)
	f := fs.spare.Get()
	f.place.Value, f.wake.Value, f.nextDue.Value = f, f, f
	f.key, f.server, f.step, f.idleSince, f.lastAdmitted = e, &f.own, 1, pace.Never, admitted-int64(fs.Capacity)
	if fs.SharedServer {
		f.server = &fs.shared
	}
	if f.uses == nil && len(fs.Resources) > 0 {
		f.uses = make([]usage, len(fs.Resources))
	}
	e.Value.flow = f
	return f
}

// replan gives f its key's plan, and reports whether that is a change.
func (fs *flows) replan(f *flow, plan Plan) (changed bool) {
	if plan.Weight > 0 {
		step := 1 / float64(min(plan.Weight, mostWeight))
		f.step, changed = step, step != f.step
	}
	switch k := &f.key.Value; {
	case plan.Burst == 0 || k.peakBurst > 0 && plan.Rate == k.bucket.Rate() && plan.Burst == k.bucket.Burst():
		return changed
	case k.peakBurst == 0:
		k.bucket, k.peakBurst = pace.NewBucket(plan.Rate, plan.Burst), plan.Burst
	default:
		k.bucket.SetRate(fs.now, plan.Rate)
		k.bucket.SetBurst(fs.now, plan.Burst)
		k.peakBurst = max(k.peakBurst, plan.Burst)
	}
	fs.retune(f)
	return true
}

// retune gives the searches of f's server their ceilings.
func (fs *flows) retune(f *flow) {
	if t := f.server.tuning; t != nil {
		t.setCeilings(fs.now, fs.ceilings(f))
	}
}

// keptUntil returns how long f, which has no jobs, is worth keeping for what it knows of
// its server. When that time is up it forgets, and keptUntil returns pace.Never.
func (fs *flows) keptUntil(f *flow) time.Duration {
	until := f.own.heldUntil
	if f.own.isWorthRemembering() {
		f.idleSince = min(f.idleSince, fs.now)
		until = max(until, f.idleSince+memory)
	}
	if until > fs.now {
		return min(until, pace.Never-1)
	}
	if f.idleSince != pace.Never {
		fs.resetServer(&f.own)
	}
	return pace.Never
}

func (fs *flows) resetServer(sv *server) {
	if sv.breaker.open {
		fs.broken--
	}
	sv.reset()
}

// retire lets go of f. Its key stays until a new one would be no better off.
func (fs *flows) retire(f *flow) {
	e := f.key
	clear(f.uses)
	*f, e.Value.flow = flow{ids: f.ids, uses: f.uses, room: f.room}, nil
	fs.spare.Put(f)
	if full := e.Value.bucket.Due(e.Value.peakBurst); full <= fs.now {
		fs.keys.Forget(e)
	} else {
		fs.keys.ForgetAt(e, pace.Add(full-1, sweepEvery-(full-1)%sweepEvery))
	}
}

func (fs *flows) all() (all []*flow) {
	for e := range fs.keys.All() {
		if e.Value.flow != nil {
			all = append(all, e.Value.flow)
		}
	}
	return all
}

// sharing returns the flows that have f's server.
func (fs *flows) sharing(f *flow) []*flow {
	if fs.SharedServer {
		return fs.all()
	}
	return []*flow{f}
}
