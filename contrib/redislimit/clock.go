package redislimit

import "time"

// maxDrift is how fast two clocks may move apart: one part in this many, which is NTP's most.
const maxDrift = 2000

// A clock follows a key's clock from the replies. It never runs ahead of it.
type clock struct {
	// The key's clock read anchor no later than anchorAt. The quickest recent reply
	// sets this, so a slow one does not make a waiter late without its knowing.
	anchor   instant
	anchorAt time.Time

	roundTrip time.Duration // follows a quick reply at once, and a slow one gradually
}

func (c *clock) hear(r reply) {
	at, took := r.received, r.received.Sub(r.sent)
	if !c.anchorAt.IsZero() {
		// An estimate from before the call was sent is wrong: a clock has been set, or it is another server.
		if estimate := c.local(r.now).Add(r.received.Sub(c.anchorAt) / maxDrift); !estimate.Before(r.sent) && estimate.Before(at) {
			at = estimate
		}
		took = min(took, c.roundTrip+(took-c.roundTrip)/8)
	}
	c.anchor, c.anchorAt, c.roundTrip = r.now, at, took
}

// local returns when the key's clock will have reached t.
func (c *clock) local(t instant) time.Time { return c.anchorAt.Add(t.sub(c.anchor)) }

// read returns what the key's clock has reached at the given time.
func (c *clock) read(now time.Time) instant { return c.anchor.add(now.Sub(c.anchorAt)) }
