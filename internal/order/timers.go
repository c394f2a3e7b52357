package order

import (
	"iter"
	"math"
	"time"
)

// A Timers is a timer queue: it serves earlier times first, and equal times in order of arrival.
type Timers[V any] struct {
	queue Queue[V]
	added int64
}

// Len returns the number of nodes in a.
func (a *Timers[V]) Len() int { return a.queue.Len() }

// Next returns the earliest time in a, or the largest Duration if a is empty.
func (a *Timers[V]) Next() time.Duration {
	if a.queue.first == nil {
		return math.MaxInt64
	}
	return time.Duration(a.queue.first.key.At)
}

// First returns the value that is due at Next. The queue must not be empty.
func (a *Timers[V]) First() V { return a.queue.First().Value }

// Set makes n due at the given time, whether or not it is in a already.
func (a *Timers[V]) Set(n *Node[V], at time.Duration) {
	if !n.Queued() || n.key.At != int64(at) {
		a.added++
		a.queue.Set(n, Key{At: int64(at), Seq: a.added})
	}
}

// Remove takes n out of a. It does nothing if n is in no queue.
func (a *Timers[V]) Remove(n *Node[V]) { a.queue.Remove(n) }

// All yields the values in order of time. The queue must not change meanwhile.
func (a *Timers[V]) All() iter.Seq[V] { return a.queue.All() }
