package sched

// spareChunk values are allocated together. One in use keeps its whole chunk, so a chunk is small.
const spareChunk = 4

// A spare reuses memory, so that a steady flow of jobs allocates nothing.
type spare[T any] struct {
	most int // bounds what a backlog leaves behind
	free []*T
}

func (s *spare[T]) get() *T {
	if len(s.free) == 0 {
		chunk := new([spareChunk]T)
		for i := range chunk {
			s.free = append(s.free, &chunk[i])
		}
	}
	last := len(s.free) - 1
	x := s.free[last]
	s.free[last], s.free = nil, s.free[:last]
	return x
}

func (s *spare[T]) put(x *T) {
	if len(s.free) < s.most {
		s.free = append(s.free, x)
	}
}
