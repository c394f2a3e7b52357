package pool

import (
	"cmp"
	"maps"
	"slices"

	"github.com/drip/drip/internal/deadlock"
)

// checkWaitForRoom turns w's job away if it is blocked, and the handler that submits it would wait for ever.
func (p *Pool[T]) checkWaitForRoom(w *waiter[T], from *attemptContext) {
	holder := from.origin.holder(from)
	p.lock()
	defer p.unlock()
	j := w.job
	if holder == nil || j == nil || !j.Blocked() {
		return
	}
	needs := p.needsOf(j)[:2]
	if !p.jobs.KeyFull(&j.Job) {
		needs = needs[:1]
	}
	if w.wait = holder.Begin(needs); w.wait == nil {
		p.turnAway(j, errDeadlock)
	}
}

// checkWaitForResult answers c, which is a handler's, with an error if it would wait for ever.
func (p *Pool[T]) checkWaitForResult(c *caller[T], a *arrival[T]) {
	n := &nesting{holder: a.from.origin.holder(a.from)}
	sizes := make([]int, len(p.cfg.resources))
	for i, r := range p.cfg.resources {
		if r.sizer != nil {
			guard(func() { sizes[i] = r.sizer.Size(r.keyFor(a.terms.Key)) }, func(*PanicError) {}) // Acquire will tell of it
		}
	}
	p.lock()
	defer p.unlock()
	if n.holder != nil && c.job != nil {
		n.slots = p.slotsFor(c.job, sizes)
		c.nesting, p.nested[c] = n, struct{}{}
		p.checkNested(c)
	}
}

// slotsFor returns the slots that have to be free for j to start, given the size of each resource.
func (p *Pool[T]) slotsFor(j *job[T], sizes []int) (needs []deadlock.Need) {
	for i, r := range p.cfg.resources {
		n := 1
		switch {
		case r.cost == nil:
		case p.cfg.Keys.Ordered && !j.OnlyOneDue(): // those ahead of it may need any number
			n = sizes[i]
		default:
			n = j.Size().Costs[i]
		}
		if 0 < n && n <= sizes[i] {
			needs = append(needs, deadlock.Need{Resource: r.slotsOf(j.Key()), N: n, Room: sizes[i]})
		}
	}
	return needs
}

func (p *Pool[T]) checkNested(c *caller[T]) {
	n := c.nesting
	n.wait.End()
	needs := p.needsOf(c.job)
	if c.job.Running() { // it needs nothing more, however few workers there are now
		needs = needs[2:]
	} else {
		needs = append(needs, n.slots...)
	}
	if n.wait = n.holder.Begin(needs); n.wait == nil {
		p.giveUp(c, errDeadlock)
	}
}

// recheckNested checks the handlers that wait in Do again, the newest job first, since the number of workers has changed.
func (p *Pool[T]) recheckNested() {
	newestFirst := func(a, b *caller[T]) int { return cmp.Compare(b.job.Seq(), a.job.Seq()) }
	for _, c := range slices.SortedFunc(maps.Keys(p.nested), newestFirst) {
		if c.job != nil {
			p.checkNested(c)
		}
	}
}

// needsOf returns what j occupies in the pool while it runs, which is also what it needs
// to start. The pool's workers come first, and then its key's.
func (p *Pool[T]) needsOf(j *job[T]) []deadlock.Need {
	inPool, inKey := p.jobs.WorkersFor(&j.Job)
	needs := []deadlock.Need{
		{Resource: deadlock.Resource{Pool: p.done, Kind: deadlock.Workers}, N: 1, Room: inPool},
		{Resource: deadlock.Resource{Pool: p.done, Kind: deadlock.KeyWorkers, Key: j.Key()}, N: 1, Room: inKey},
		{Resource: deadlock.Resource{Pool: p.done, Kind: deadlock.Job, Job: j.Seq()}, N: 1, Room: 1},
	}
	if j.ID() != "" {
		id := deadlock.Resource{Pool: p.done, Kind: deadlock.CoalescingID, Key: j.Key(), ID: j.ID()}
		needs = append(needs, deadlock.Need{Resource: id, N: 1, Room: 1})
	}
	return needs
}

func (r *resource[T]) slotsOf(key string) deadlock.Resource {
	return deadlock.Resource{Kind: deadlock.Slots, Slots: r.sizer, Key: r.keyFor(key)}
}

// holderOf returns w's attempt as the deadlock graph knows it, or nil if c's handler has returned.
func (p *Pool[T]) holderOf(w *worker[T], c *attemptContext) *deadlock.Holder {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.over.Load() {
		return nil
	}
	if w.holder == nil {
		var holds []deadlock.Need
		for _, j := range w.jobs {
			holds = append(holds, p.needsOf(j)...)
		}
		for i, g := range w.Grants {
			if r := &p.cfg.resources[i]; r.sizer != nil && g.N > 0 {
				holds = append(holds, deadlock.Need{Resource: r.slotsOf(w.jobs[0].Key()), N: g.N})
			}
		}
		w.holder = deadlock.NewHolder(holds)
	}
	return w.holder
}
