package order

import "slices"

const (
	// fanout is wider than a binary heap's so that a large heap is shallower.
	fanout = 4

	// openRuns is how many ranks can each go on adding to a run. With a few
	// priorities, the heap then has one entry for each, and not one for each job.
	openRuns = 16
)

// A heap holds runs, by their first nodes.
type heap[V any] struct {
	heads []*Node[V]
	ends  []*Node[V] // of the runs that are still added to; each has a different rank
}

// firstOr returns the first node in h, or n if that is not nil and is no later.
func (h *heap[V]) firstOr(n *Node[V]) *Node[V] {
	if len(h.heads) > 0 && (n == nil || h.heads[0].key.Before(n.key)) {
		return h.heads[0]
	}
	return n
}

func (h *heap[V]) push(n *Node[V]) {
	i := slices.IndexFunc(h.ends, func(end *Node[V]) bool { return end.key.Rank == n.key.Rank })
	switch {
	case i >= 0 && !n.key.Before(h.ends[i].key):
		n.prev, n.slot = h.ends[i], inHeapRun
		n.prev.next, h.ends[i] = n, n
		return
	case i >= 0:
		h.ends[i] = n
	case len(h.ends) < openRuns:
		h.ends = append(h.ends, n)
	}
	h.heads = append(h.heads, nil)
	h.sift(len(h.heads)-1, n)
}

func (h *heap[V]) pull(n *Node[V]) {
	prev, next := n.prev, n.next
	n.prev, n.next = nil, nil
	if next != nil {
		next.prev = prev
	} else if i := slices.Index(h.ends, n); i >= 0 {
		if h.ends[i] = prev; prev == nil {
			h.ends = slices.Delete(h.ends, i, i+1)
		}
	}
	switch {
	case prev != nil:
		prev.next = next
	case next != nil:
		h.sift(n.slot-1, next)
	default:
		h.closeHole(n.slot - 1)
	}
}

func (h *heap[V]) closeHole(hole int) {
	end := len(h.heads) - 1
	last := h.heads[end]
	h.heads[end], h.heads = nil, h.heads[:end]
	if hole < end {
		h.sift(hole, last)
	}
	if oversized(end, cap(h.heads)) {
		h.heads = slices.Clone(h.heads)
	}
}

// sift moves the hole at i up or down to where n belongs, and fills it with n.
func (h *heap[V]) sift(i int, n *Node[V]) {
	for i > 0 && n.key.Before(h.heads[(i-1)/fanout].key) {
		h.put(i, h.heads[(i-1)/fanout])
		i = (i - 1) / fanout
	}
	for first := i*fanout + 1; first < len(h.heads); first = i*fanout + 1 {
		least := first
		for c := first + 1; c < min(first+fanout, len(h.heads)); c++ {
			if h.heads[c].key.Before(h.heads[least].key) {
				least = c
			}
		}
		if !h.heads[least].key.Before(n.key) {
			break
		}
		h.put(i, h.heads[least])
		i = least
	}
	h.put(i, n)
}

func (h *heap[V]) put(i int, n *Node[V]) { h.heads[i], n.slot = n, i+1 }
