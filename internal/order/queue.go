// Package order holds things that wait: by rank and turn in a [Queue], by time in
// an [Agenda], by name in a [Table]. The zero value of each is empty and ready to
// use. None of them locks.
package order

import (
	"iter"
	"slices"
)

// fanout is wider than a binary heap's so that a large heap is shallower.
const fanout = 4

// A Key orders a Queue: the higher Rank first, then the lower At, then the lower Seq.
type Key struct {
	Rank    int
	At, Seq int64
}

// Before reports whether k is served before o.
func (k Key) Before(o Key) bool {
	return k.Rank > o.Rank || k.Rank == o.Rank && (k.At < o.At || k.At == o.At && k.Seq < o.Seq)
}

// A Node is a value's place in one Queue or Agenda. It lives inside the value, so
// joining allocates nothing and leaving needs no search.
type Node[V any] struct {
	Value V

	key        Key
	prev, next *Node[V] // in the run
	slot       int      // inRun, or the position in the heap plus one, or zero if in neither
}

const inRun = -1

// Key returns the key with which n last joined a Queue.
func (n *Node[V]) Key() Key { return n.key }

// Queued reports whether n is in a Queue or an Agenda.
func (n *Node[V]) Queued() bool { return n.slot != 0 }

// A Queue serves values in the order of their keys.
//
// Most things arrive in order, and those form a linked run, which costs the same
// however long it is. Only the others go in a heap.
type Queue[V any] struct {
	first      *Node[V] // of the run and the heap together
	head, tail *Node[V]
	heap       []*Node[V]
	len        int
}

// Len returns the number of nodes in q.
func (q *Queue[V]) Len() int { return q.len }

// First returns the node to serve next, or nil.
func (q *Queue[V]) First() *Node[V] { return q.first }

// firstFrom returns the earlier of a node of the run, which may be nil, and the top of the heap.
func (q *Queue[V]) firstFrom(n *Node[V]) *Node[V] {
	if len(q.heap) > 0 && (n == nil || q.heap[0].key.Before(n.key)) {
		return q.heap[0]
	}
	return n
}

// Set puts n where key belongs, whether or not it is in q already.
func (q *Queue[V]) Set(n *Node[V], key Key) {
	if n.Queued() {
		if n.key == key {
			return
		}
		q.remove(n)
	}
	q.len++
	n.key, n.slot = key, inRun
	switch tail := q.tail; {
	case tail != nil && !key.Before(tail.key):
		n.prev, tail.next, q.tail = tail, n, n
		return
	case tail == nil:
		q.head, q.tail = n, n
	case key.Before(q.head.key):
		n.next, q.head.prev, q.head = q.head, n, n
	default:
		q.push(n)
	}
	q.first = q.firstFrom(q.head)
}

// Remove takes n out of q. It does nothing if n is in no queue.
func (q *Queue[V]) Remove(n *Node[V]) {
	if n.slot != 0 {
		q.remove(n)
	}
}

func (q *Queue[V]) remove(n *Node[V]) {
	if n.slot == inRun {
		q.unlink(n)
	} else {
		q.pull(n)
	}
	q.len--
	n.slot, q.first = 0, q.firstFrom(q.head)
}

// All yields the values in serving order. The queue must not change meanwhile.
func (q *Queue[V]) All() iter.Seq[V] {
	return func(yield func(V) bool) {
		var pulled []*Node[V] // from the heap, to uncover the next
		for run := q.head; ; {
			n := q.firstFrom(run)
			if n == nil || !yield(n.Value) {
				break
			}
			if n == run {
				run = n.next
			} else {
				q.pull(n)
				pulled = append(pulled, n)
			}
		}
		for _, n := range pulled {
			q.push(n)
		}
	}
}

func (q *Queue[V]) unlink(n *Node[V]) {
	if n.prev == nil {
		q.head = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		q.tail = n.prev
	} else {
		n.next.prev = n.prev
	}
	n.prev, n.next = nil, nil
}

func (q *Queue[V]) push(n *Node[V]) {
	q.heap = append(q.heap, nil)
	q.sift(len(q.heap)-1, n)
}

func (q *Queue[V]) pull(n *Node[V]) {
	hole, end := n.slot-1, len(q.heap)-1
	last := q.heap[end]
	q.heap[end], q.heap = nil, q.heap[:end]
	if hole < end {
		q.sift(hole, last)
	}
	if oversized(end, cap(q.heap)) {
		q.heap = slices.Clone(q.heap)
	}
}

// sift moves the hole at i up or down to where n belongs, and fills it with n.
func (q *Queue[V]) sift(i int, n *Node[V]) {
	for i > 0 && n.key.Before(q.heap[(i-1)/fanout].key) {
		q.put(i, q.heap[(i-1)/fanout])
		i = (i - 1) / fanout
	}
	for first := i*fanout + 1; first < len(q.heap); first = i*fanout + 1 {
		least := first
		for c := first + 1; c < min(first+fanout, len(q.heap)); c++ {
			if q.heap[c].key.Before(q.heap[least].key) {
				least = c
			}
		}
		if !q.heap[least].key.Before(n.key) {
			break
		}
		q.put(i, q.heap[least])
		i = least
	}
	q.put(i, n)
}

func (q *Queue[V]) put(i int, n *Node[V]) { q.heap[i], n.slot = n, i+1 }
