package httplimit

import (
	"strings"
	"time"

	"github.com/drip/drip/internal/order"
)

// sweepBatch bounds the work that one request does in forgetting the keys of others.
const sweepBatch = 256

// A table holds a V for each key until the time set for it. It has no timer:
// lookups do the forgetting. Its owner supplies the locking.
type table[V any] struct {
	entries order.Table[entry[V]]
	expiry  order.Agenda[*entry[V]]
}

type entry[V any] struct {
	place order.Node[*entry[V]]
	key   string
	value V
}

// find returns key's entry, or nil.
func (t *table[V]) find(key string, now time.Duration) *entry[V] {
	for i := 0; i < sweepBatch && t.expiry.Next() <= now; i++ {
		e := t.expiry.First()
		t.expiry.Remove(&e.place)
		t.entries.Delete(e.key)
	}
	return t.entries.Get(key)
}

// add returns a new entry for key, which stays until forgetAt says otherwise.
func (t *table[V]) add(key string) *entry[V] {
	e := &entry[V]{key: strings.Clone(key)} // key may be a slice of a long URL
	e.place.Value = e
	t.entries.Put(e.key, e)
	return e
}

func (t *table[V]) keep(e *entry[V]) { t.expiry.Remove(&e.place) }

func (t *table[V]) forgetAt(e *entry[V], at time.Duration) { t.expiry.Set(&e.place, at) }
