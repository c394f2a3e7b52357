package order

import (
	"iter"
	"math"
	"slices"
	"time"
)

// fanout is wider than a binary heap's so that a large agenda touches fewer cache lines.
const fanout = 4

// An Agenda serves earlier times first, and equal times in order of arrival.
type Agenda[V any] struct {
	heap  []entry[V]
	added uint64
}

type entry[V any] struct {
	at   time.Duration
	seq  uint64
	node *Node[V]
}

func (e entry[V]) before(o entry[V]) bool {
	return e.at < o.at || e.at == o.at && e.seq < o.seq
}

// Len returns the number of nodes in a.
func (a *Agenda[V]) Len() int { return len(a.heap) }

// Next returns the earliest time in a, or the largest Duration if a is empty.
func (a *Agenda[V]) Next() time.Duration {
	if len(a.heap) == 0 {
		return math.MaxInt64
	}
	return a.heap[0].at
}

// First returns the value that is due at Next. The agenda must not be empty.
func (a *Agenda[V]) First() V { return a.heap[0].node.Value }

// Set makes n due at the given time, whether or not it is in a already.
func (a *Agenda[V]) Set(n *Node[V], at time.Duration) {
	if n.slot == 0 {
		a.heap = append(a.heap, entry[V]{})
		n.slot = int32(len(a.heap))
	} else if a.heap[n.slot-1].at == at {
		return
	}
	a.added++
	a.settle(int(n.slot-1), entry[V]{at, a.added, n})
}

// Remove takes n out of a. It does nothing if n is in no agenda.
func (a *Agenda[V]) Remove(n *Node[V]) {
	if n.slot == 0 {
		return
	}
	hole, end := int(n.slot-1), len(a.heap)-1
	last := a.heap[end]
	n.slot, a.heap[end] = 0, entry[V]{}
	a.heap = a.heap[:end]
	if hole < end {
		a.settle(hole, last)
	}
	if oversized(end, cap(a.heap)) {
		a.heap = slices.Clone(a.heap)
	}
}

// All yields each value with its time, in no order. The agenda must not change meanwhile.
func (a *Agenda[V]) All() iter.Seq2[V, time.Duration] {
	return func(yield func(V, time.Duration) bool) {
		for _, e := range a.heap {
			if !yield(e.node.Value, e.at) {
				return
			}
		}
	}
}

// settle moves the hole at i up or down to where e belongs, and fills it with e.
func (a *Agenda[V]) settle(i int, e entry[V]) {
	for i > 0 && e.before(a.heap[(i-1)/fanout]) {
		a.put(i, a.heap[(i-1)/fanout])
		i = (i - 1) / fanout
	}
	for first := i*fanout + 1; first < len(a.heap); first = i*fanout + 1 {
		least := first
		for c := first + 1; c < min(first+fanout, len(a.heap)); c++ {
			if a.heap[c].before(a.heap[least]) {
				least = c
			}
		}
		if !a.heap[least].before(e) {
			break
		}
		a.put(i, a.heap[least])
		i = least
	}
	a.put(i, e)
}

func (a *Agenda[V]) put(i int, e entry[V]) {
	a.heap[i] = e
	e.node.slot = int32(i + 1)
}
