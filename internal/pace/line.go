package pace

import "time"

// A line is a Gate's waiters, in order of arrival. The zero line is empty.
//
// They are the leaves of a binary tree in which each node sums up those below
// it, so that one look can clear a whole stretch of the line.
type line struct {
	tree []stretch // the root is at 1, and the halves of i are at 2i and 2i+1
	next int       // the first leaf that has never been used
}

// A stretch describes some waiters who stand together. The zero stretch is nobody.
type stretch struct {
	first    *waiter
	wanted   int64         // by all of them
	largest  int           // the most that any one wants
	deadline time.Duration // the earliest
}

func (a stretch) followedBy(b stretch) stretch {
	switch {
	case a.first == nil:
		return b
	case b.first == nil:
		return a
	}
	return stretch{a.first, a.wanted + b.wanted, max(a.largest, b.largest), min(a.deadline, b.deadline)}
}

func (l *line) all() stretch { return l.node(1) }

func (l *line) node(i int) stretch {
	if i >= len(l.tree) {
		return stretch{}
	}
	return l.tree[i]
}

func (l *line) push(w *waiter) {
	if l.next == len(l.tree) {
		l.closeUp()
	}
	w.leaf = l.next
	l.next++
	l.set(w.leaf, stretch{w, int64(w.n), w.n, w.deadline})
}

func (l *line) remove(w *waiter) {
	if l.set(w.leaf, stretch{}); l.all().first == nil {
		*l = line{}
	}
}

func (l *line) set(leaf int, s stretch) {
	l.tree[leaf] = s
	for i := leaf / 2; i > 0; i /= 2 {
		l.tree[i] = l.tree[2*i].followedBy(l.tree[2*i+1])
	}
}

// closeUp moves the waiters to the front of a tree that has room for as many again.
func (l *line) closeUp() {
	var waiters []*waiter
	for _, s := range l.tree[len(l.tree)/2:] {
		if s.first != nil {
			waiters = append(waiters, s.first)
		}
	}
	leaves := 1
	for leaves < 2*len(waiters) {
		leaves *= 2
	}
	*l = line{tree: make([]stretch, 2*leaves), next: leaves}
	for _, w := range waiters {
		l.push(w)
	}
}

// sift calls drop, front to back, for each waiter who is not safe, and drop may
// remove that waiter. Both are told how many permits are wanted further ahead.
// Once a stretch is found safe, nobody in it is looked at.
func (l *line) sift(safe func(ahead int64, s stretch) bool, drop func(ahead int64, w *waiter)) {
	var visit func(i int, ahead int64)
	visit = func(i int, ahead int64) {
		switch s := l.node(i); {
		case s.first == nil || safe(ahead, s):
		case i == s.first.leaf:
			drop(ahead, s.first)
		default:
			visit(2*i, ahead)
			visit(2*i+1, ahead+l.node(2*i).wanted)
		}
	}
	visit(1, 0)
}
