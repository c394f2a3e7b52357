package redislimit

import (
	"context"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/redis/go-redis/v9"
)

// counters is what all the calendars of one client share: a link, and a counter for each
// key that is in use.
type counters struct {
	link   *link
	caller string
	calls  atomic.Int64

	mu   sync.Mutex // for the counters too
	keys map[string]*counter
}

// countersByClient holds weak pointers, so a client is let go with its last calendar.
var countersByClient sync.Map

func countersOf(client redis.UniversalClient) *counters {
	fresh := func() *counters {
		return &counters{link: newLink(client), caller: newName(), keys: map[string]*counter{}}
	}
	if !reflect.ValueOf(client).Comparable() {
		return fresh()
	}
	for {
		if found, ok := countersByClient.Load(client); ok {
			if cs := found.(weak.Pointer[counters]).Value(); cs != nil {
				return cs
			}
			countersByClient.CompareAndDelete(client, found)
		}
		cs := fresh()
		pointer := weak.Make(cs)
		if _, taken := countersByClient.LoadOrStore(client, pointer); !taken {
			runtime.AddCleanup(cs, func(p weak.Pointer[counters]) { countersByClient.CompareAndDelete(client, p) }, pointer)
			return cs
		}
	}
}

// update makes a change to key's counter, which goes by the given terms from then on.
func (cs *counters) update(key string, t terms, change func(c *counter)) *counter {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.keys[key]
	if c == nil {
		c = &counter{counters: cs, key: key, changes: map[instant]float64{}, wake: make(chan struct{}, 1)}
		cs.keys[key] = c
		go c.run()
	}
	if t.size != c.terms.size {
		c.retry()
	}
	c.terms = t
	change(c)
	return c
}

// take waits for permits, and returns the period in which they were counted.
func (cs *counters) take(ctx context.Context, key string, t terms, permits float64) (period instant, expires time.Time, err error) {
	w := &taker{ctx: ctx, permits: permits, deadline: deadlineOf(ctx), done: make(chan struct{})}
	c := cs.update(key, t, func(c *counter) { c.join(w) })
	select {
	case <-w.done:
	case <-ctx.Done():
		cs.mu.Lock()
		defer cs.mu.Unlock()
		if c.takers.Front() == w.element {
			c.retry()
		}
		c.remove(w, ctx.Err())
	}
	return w.period, w.expires, w.err
}

// add corrects a period's count. It returns once Redis has been told.
func (cs *counters) add(key string, t terms, period instant, permits float64) {
	var sent *receipt
	cs.update(key, t, func(c *counter) {
		c.changes[period] += permits
		c.sent = c.sent.orNew()
		sent = c.sent
		c.retry()
	})
	_ = sent.wait(context.Background()) // the counter keeps a debt that could not be sent
}
