package pool

import "github.com/drip/drip/internal/deadlock"

// needsOf returns what j occupies while it runs, which is also what it needs to start.
func (p *Pool[T]) needsOf(j *job[T]) []deadlock.Need {
	needs := []deadlock.Need{
		p.workers(),
		p.keyWorkers(j),
		{Resource: deadlock.Resource{Pool: p.done, Kind: deadlock.Job, Job: j.Seq()}, Room: 1},
	}
	if j.ID() != "" {
		id := deadlock.Resource{Pool: p.done, Kind: deadlock.CoalescingID, Key: j.Key(), ID: j.ID()}
		needs = append(needs, deadlock.Need{Resource: id, Room: 1})
	}
	return needs
}

// needsForRoom returns what has to come free before there can be room for j.
func (p *Pool[T]) needsForRoom(j *job[T]) []deadlock.Need {
	if p.jobs.KeyFull(&j.Job) {
		return []deadlock.Need{p.workers(), p.keyWorkers(j)}
	}
	return []deadlock.Need{p.workers()}
}

func (p *Pool[T]) workers() deadlock.Need {
	return deadlock.Need{Resource: deadlock.Resource{Pool: p.done, Kind: deadlock.Workers}, Room: p.crew.size}
}

func (p *Pool[T]) keyWorkers(j *job[T]) deadlock.Need {
	key := deadlock.Resource{Pool: p.done, Kind: deadlock.KeyWorkers, Key: j.Key()}
	return deadlock.Need{Resource: key, Room: p.jobs.LaneWorkers(&j.Job)}
}

// holderOf returns w's attempt as the deadlock graph knows it, or nil if it has none.
func (p *Pool[T]) holderOf(w *worker[T]) *deadlock.Holder {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.holder == nil && w.progress == running {
		var holds []deadlock.Need
		for _, j := range w.jobs {
			holds = append(holds, p.needsOf(j)...)
		}
		w.holder = deadlock.NewHolder(holds)
	}
	return w.holder
}
