package adapt_test

import (
	"container/heap"
	"time"
)

// A timeline is a simulated clock, and what is to happen on it.
type timeline struct {
	now    time.Duration
	events events
	added  int
}

func (t *timeline) after(d time.Duration, do func()) {
	t.added++
	heap.Push(&t.events, &event{t.now + d, t.added, do})
}

// step moves on to the next event, and lets it happen.
func (t *timeline) step() {
	next := heap.Pop(&t.events).(*event)
	t.now = next.at
	next.do()
}

type event struct {
	at  time.Duration
	seq int
	do  func()
}

type events []*event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(*event)) }

func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].seq < e[j].seq
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
