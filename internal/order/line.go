// Package order holds things that wait: by rank in a [Line], by time in an
// [Agenda], by name in a [Table]. The zero value of each is empty and ready to
// use. None of them locks.
package order

import (
	"iter"
	"math/rand/v2"
)

// A Node is a value's place in one Line or one Agenda. It lives inside the
// value, so joining allocates nothing and leaving needs no search.
type Node[V any] struct {
	Value V

	prev, next *Node[V] // the ring of nodes that share this rank
	low, high  *Node[V] // subtrees of other ranks; set only on a ring's first node
	rank       int
	weight     uint32 // random; heavier nodes sit nearer the root, which balances the tree
	slot       int32  // position in an Agenda, plus one
}

// Rank returns the rank with which n last joined a Line.
func (n *Node[V]) Rank() int { return n.rank }

// A Line serves higher ranks first, and equal ranks in order of arrival.
//
// It is a treap with one entry for each rank in use, so its cost follows the
// number of distinct ranks and not the length of the line.
type Line[V any] struct{ root *Node[V] }

// Empty reports whether nothing is in line.
func (l *Line[V]) Empty() bool { return l.root == nil }

// First returns the node to serve next, or nil.
func (l *Line[V]) First() *Node[V] {
	n := l.root
	for n != nil && n.high != nil {
		n = n.high
	}
	return n
}

// Push puts n behind the others of its rank.
func (l *Line[V]) Push(n *Node[V], rank int) {
	n.rank = rank
	if first := *l.find(rank); first != nil {
		n.prev, n.next = first.prev, first
		n.prev.next, first.prev = n, n
		return
	}
	n.prev, n.next = n, n
	if l.root == nil {
		l.root = n
		return
	}
	n.weight = rand.Uint32()
	link := &l.root
	for *link != nil && (*link).weight > n.weight {
		link = (*link).toward(rank)
	}
	n.low, n.high = split(*link, rank)
	*link = n
}

// Remove takes n, which must be in l, out of line.
func (l *Line[V]) Remove(n *Node[V]) {
	if link := l.find(n.rank); *link == n {
		if heir := n.next; heir != n {
			heir.low, heir.high, heir.weight = n.low, n.high, n.weight
			*link = heir
		} else {
			*link = merge(n.low, n.high)
		}
	}
	n.prev.next, n.next.prev = n.next, n.prev
	n.prev, n.next, n.low, n.high, n.weight = nil, nil, nil, nil, 0
}

// All yields the values in serving order. The line must not change meanwhile.
func (l *Line[V]) All() iter.Seq[V] {
	return func(yield func(V) bool) { l.root.walk(yield) }
}

func (n *Node[V]) walk(yield func(V) bool) bool {
	if n == nil {
		return true
	}
	if !n.high.walk(yield) || !yield(n.Value) {
		return false
	}
	for m := n.next; m != n; m = m.next {
		if !yield(m.Value) {
			return false
		}
	}
	return n.low.walk(yield)
}

// find returns the link that leads to the first node of rank, or the nil link
// where the search for it ended.
func (l *Line[V]) find(rank int) **Node[V] {
	link := &l.root
	for *link != nil && (*link).rank != rank {
		link = (*link).toward(rank)
	}
	return link
}

func (n *Node[V]) toward(rank int) **Node[V] {
	if rank < n.rank {
		return &n.low
	}
	return &n.high
}

// split divides a tree into the ranks below rank and those above it.
func split[V any](n *Node[V], rank int) (low, high *Node[V]) {
	switch {
	case n == nil:
		return nil, nil
	case n.rank < rank:
		n.high, high = split(n.high, rank)
		return n, high
	default:
		low, n.low = split(n.low, rank)
		return low, n
	}
}

// merge joins two trees, every rank of the first being below those of the second.
func merge[V any](low, high *Node[V]) *Node[V] {
	switch {
	case low == nil:
		return high
	case high == nil:
		return low
	case low.weight > high.weight:
		low.high = merge(low.high, high)
		return low
	default:
		high.low = merge(low, high.low)
		return high
	}
}
