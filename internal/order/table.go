package order

import (
	"iter"
	"maps"
)

// A Table is a map by name that gives memory back as it empties, which Go's own does not.
type Table[V any] struct {
	values map[string]*V
	peak   int
}

// Len returns the number of names in t.
func (t *Table[V]) Len() int { return len(t.values) }

// Get returns the value under name, or nil.
func (t *Table[V]) Get(name string) *V { return t.values[name] }

// Put stores v under name.
func (t *Table[V]) Put(name string, v *V) {
	if t.values == nil {
		t.values = map[string]*V{}
	}
	t.values[name] = v
	t.peak = max(t.peak, len(t.values))
}

// Delete forgets name.
func (t *Table[V]) Delete(name string) {
	delete(t.values, name)
	if oversized(len(t.values), t.peak) {
		smaller := make(map[string]*V, len(t.values))
		maps.Copy(smaller, t.values)
		t.values, t.peak = smaller, len(smaller)
	}
}

// All yields the values in no order. No name may be added or deleted meanwhile.
func (t *Table[V]) All() iter.Seq[*V] { return maps.Values(t.values) }

// oversized reports whether storage is empty enough to be worth a smaller copy.
func oversized(used, size int) bool { return size > 1024 && used < size/4 }
