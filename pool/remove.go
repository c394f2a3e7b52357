package pool

import (
	"cmp"
	"slices"
)

// Remove takes the jobs that match out of the pool, and returns them in the order
// they were submitted. It sees those that are waiting, delayed or backing off; one
// that starts while match is running stays. A job from Do is not returned: its
// caller gets [ErrRemoved]. If match panics, nothing is removed.
func (p *Pool[T]) Remove(match func(job T) bool) []T {
	type sighting struct {
		ref   jobRef[T]
		value T
	}
	p.mu.Lock()
	seen := make([]sighting, 0, p.waiting.size)
	for _, j := range p.waiting.from(0) {
		seen = append(seen, sighting{j.ref(), j.value})
	}
	p.mu.Unlock()

	slices.SortFunc(seen, func(a, b sighting) int { return cmp.Compare(a.ref.seq, b.ref.seq) })
	seen = slices.DeleteFunc(seen, func(s sighting) bool { return match == nil || !match(s.value) })

	p.mu.Lock()
	defer p.unlock()
	var removed []T
	for _, s := range seen {
		if j := s.ref.waiting(); j != nil {
			if j.caller == nil {
				removed = append(removed, j.value)
			}
			p.withdraw(j, ErrRemoved)
		}
	}
	return removed
}

// withdraw ends j, which is waiting, without running it. If j came through Do,
// its caller gets why, unless that is nil because the caller has gone.
func (p *Pool[T]) withdraw(j *job[T], why error) {
	p.waiting.remove(j)
	p.vacate(j.lane)
	p.stats.withdrawn++
	if j.caller != nil && why != nil {
		j.caller.result <- why
	}
	p.spare.put(j)
}
