package redislimit

import (
	"sync"
	"time"
)

// maxDrift is how fast two clocks may move apart: one part in this many, which is NTP's most.
const maxDrift = 2000

// news is what the replies to all of a process's calls have told it. Every
// waiter reads it, so under load none needs a second call.
type news struct {
	mu     sync.Mutex
	latest reply
	sent   time.Time // of the call that got latest

	// Redis's clock read anchor no later than anchorAt. The quickest recent reply
	// sets this, so a slow one does not make its caller late without knowing it.
	anchor   int64
	anchorAt time.Time
}

func (n *news) hear(r reply, sent, received time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !sent.Before(n.sent) {
		n.latest, n.sent = r, sent
	}
	// An estimate from before the call was sent is wrong: Redis's clock has been set, or it is another server.
	at := n.translate(r.now).Add(received.Sub(n.anchorAt) / maxDrift)
	if at.Before(sent) || at.After(received) {
		at = received
	}
	n.anchor, n.anchorAt = r.now, at
}

// localTime returns when Redis's clock will have reached the given reading.
func (n *news) localTime(micros int64) time.Time {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.translate(micros)
}

func (n *news) translate(micros int64) time.Time {
	return n.anchorAt.Add(time.Duration(micros-n.anchor) * time.Microsecond)
}

func (n *news) age() time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	return time.Since(n.sent)
}

// voids reports whether a place that had to be waited for may no longer be used.
func (n *news) voids(place reply) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return place.wait() > 0 && (place.due < n.latest.hold || place.since != n.latest.since)
}
