package order

// spareChunk is the most values that are allocated together. One in use keeps its whole chunk, so a chunk is small.
const spareChunk = 3

// A Spare keeps memory for use again, so that a steady flow of values allocates nothing.
type Spare[T any] struct {
	Most  int // bounds what a backlog leaves behind
	free  []*T
	chunk int // the size of the last one
}

// Get returns a value that was Put, as it was left, or else a zero one.
func (s *Spare[T]) Get() *T {
	if len(s.free) == 0 {
		s.refill()
	}
	last := len(s.free) - 1
	x := s.free[last]
	s.free = s.free[:last]
	return x
}

func (s *Spare[T]) refill() {
	s.chunk = min(s.chunk+1, spareChunk)
	chunk := make([]T, s.chunk)
	for i := range chunk {
		s.free = append(s.free, &chunk[i])
	}
}

// Put keeps x, if there is room.
func (s *Spare[T]) Put(x *T) {
	if len(s.free) < s.Most {
		s.free = append(s.free, x)
	}
}
