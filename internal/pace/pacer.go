package pace

import (
	"sync"
	"time"
)

// minNap is the shortest period worth giving a ticker.
const minNap = 500 * time.Microsecond

// A Pacer is the Bucket behind a goroutine that feeds a channel, and the means
// by which other goroutines reach that one. The ticker only wakes it; the clock
// decides what is owed.
//
// Wherever that goroutine waits, it receives from Nudge and can be stopped. Done is
// closed once it has returned.
type Pacer struct {
	Clock
	Nudge      chan struct{}
	Stop, Done chan struct{}

	halt   sync.Once
	mu     sync.Mutex
	bucket Bucket
	asleep bool // on the ticker, so lateness is the goroutine's own and not a lack of demand
}

// NewPacer returns a Pacer for a goroutine that is about to start.
func NewPacer(c Clock, b Bucket) *Pacer {
	return &Pacer{
		Clock:  c,
		Nudge:  make(chan struct{}),
		Stop:   make(chan struct{}),
		Done:   make(chan struct{}),
		bucket: b,
	}
}

// Ready reports whether a permit is due. If one is, it stops t, so that a
// goroutine parked on a send is never woken; if not, it sets t for the next.
func (p *Pacer) Ready(t *time.Ticker) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.look()
	if due := p.bucket.Due(1); due > now {
		t.Reset(max(due-now, minNap))
		p.asleep = true
	} else if p.asleep {
		t.Stop()
		p.asleep = false
	}
	return !p.asleep
}

// Rest stops t, for a goroutine that has nobody to feed.
func (p *Pacer) Rest(t *time.Ticker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t.Stop()
	p.asleep = false
}

// Rate returns the bucket's rate.
func (p *Pacer) Rate() Rate {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bucket.Rate()
}

// With runs f with the bucket locked.
func (p *Pacer) With(f func(b *Bucket, now time.Duration)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f(&p.bucket, p.look())
}

// SetRate changes the rate and re-times the goroutine.
func (p *Pacer) SetRate(r Rate) {
	p.With(func(b *Bucket, now time.Duration) { b.SetRate(now, r) })
	p.Sync()
}

// Sync returns once the goroutine has finished what it was doing, and makes it look again.
func (p *Pacer) Sync() {
	select {
	case p.Nudge <- struct{}{}:
	case <-p.Done:
	}
}

// Halt ends the goroutine, then runs last. Only the first call does so; the
// others wait for it.
func (p *Pacer) Halt(last func()) {
	p.halt.Do(func() {
		close(p.Stop)
		<-p.Done
		last()
	})
}

func (p *Pacer) look() (now time.Duration) {
	now = p.Now()
	if p.asleep {
		p.bucket.Woke(now, 1)
	}
	return now
}
