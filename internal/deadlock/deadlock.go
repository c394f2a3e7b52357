// Package deadlock finds the wait that could never end, among handlers that wait
// for pools. It keeps one graph for the whole process, since a cycle can run
// through any number of pools. Only a handler that is waiting appears in it.
package deadlock

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// A Resource is something that a running attempt occupies, and that a job needs
// before it can start: a pool's workers, a key's, a coalescing ID, or the job itself.
type Resource struct {
	Pool    <-chan struct{} // any channel that only this pool has
	Kind    Kind
	Key, ID string
	Job     int64
}

// A Kind tells resources of one pool apart.
type Kind uint8

// The kinds of Resource.
const (
	Workers Kind = iota
	KeyWorkers
	CoalescingID
	Job
)

// A Need is a resource, and how many attempts it has room for.
type Need struct {
	Resource
	Room int
}

// A Holder is a running attempt.
type Holder struct {
	holds    []Need
	released atomic.Bool
	waits    []*Wait // guarded by graph
}

// A Wait is a Holder's wait for a job to be admitted, or to end.
type Wait struct {
	holder *Holder
	needs  []Need
}

var graph = struct {
	sync.Mutex
	holders map[Resource]map[*Holder]struct{} // only those that wait
}{holders: map[Resource]map[*Holder]struct{}{}}

// NewHolder returns an attempt that occupies the given resources.
func NewHolder(holds []Need) *Holder { return &Holder{holds: holds} }

// Release says that the attempt has ended, even if a goroutine that it started still waits.
func (h *Holder) Release() { h.released.Store(true) }

// Begin records that h waits for a job with the given needs. It returns nil, and
// records nothing, if that wait could never end.
func (h *Holder) Begin(needs []Need) *Wait {
	graph.Lock()
	defer graph.Unlock()
	w := &Wait{holder: h, needs: needs}
	h.waits = append(h.waits, w)
	for _, held := range h.holds {
		if graph.holders[held.Resource] == nil {
			graph.holders[held.Resource] = map[*Holder]struct{}{}
		}
		graph.holders[held.Resource][h] = struct{}{}
	}
	if endless(w) {
		w.forget()
		return nil
	}
	return w
}

// End says that the wait is over. It does nothing for a nil Wait.
func (w *Wait) End() {
	if w != nil {
		graph.Lock()
		defer graph.Unlock()
		w.forget()
	}
}

func (w *Wait) forget() {
	h := w.holder
	if h.waits = slices.DeleteFunc(h.waits, func(o *Wait) bool { return o == w }); len(h.waits) > 0 {
		return
	}
	for _, held := range h.holds {
		if delete(graph.holders[held.Resource], h); len(graph.holders[held.Resource]) == 0 {
			delete(graph.holders, held.Resource)
		}
	}
}

// endless reports whether w needs a resource that is filled by attempts whose own waits are endless.
func endless(w *Wait) bool {
	s := search{jammed: map[Resource]bool{}}
	for s.blocks(w) {
		if !s.revised {
			return true
		}
		s.revised = false
		maps.DeleteFunc(s.jammed, func(_ Resource, jammed bool) bool { return jammed })
	}
	return false
}

// A search takes each resource to be jammed until it finds otherwise, which is how
// it gets round a cycle. A resource found free is free for certain. One found jammed
// may rest on a guess that was then revised, and is looked at again.
type search struct {
	jammed  map[Resource]bool
	revised bool
}

func (s *search) blocks(w *Wait) bool { return slices.ContainsFunc(w.needs, s.isJammed) }

func (s *search) isJammed(n Need) bool {
	holders := graph.holders[n.Resource]
	spare := len(holders) - n.Room // so many may go on, and the rest still fill it
	if jammed, seen := s.jammed[n.Resource]; seen || spare < 0 {
		return jammed
	}
	s.jammed[n.Resource] = true
	for h := range holders {
		if h.released.Load() || !slices.ContainsFunc(h.waits, s.blocks) {
			if spare--; spare < 0 {
				s.jammed[n.Resource], s.revised = false, true
				return false
			}
		}
	}
	return true
}
