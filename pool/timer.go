package pool

import (
	"sync"
	"time"

	"github.com/drip/drip/internal/pace"
)

// A timer is the one that serves every delay, hold, key and idle worker.
type timer struct {
	fire  func()
	clock pace.Clock
	alive *sync.WaitGroup // counts the timer while it is set or firing

	timer *time.Timer
	at    time.Duration // pace.Never if it is not set
}

// need makes sure that t fires by the given time, or stops it if that is pace.Never.
// It never moves it later: firing early costs less than moving for every job.
func (t *timer) need(at time.Duration) {
	if at < t.at || at == pace.Never && t.at != pace.Never {
		t.set(at)
	}
}

func (t *timer) set(at time.Duration) {
	if t.timer != nil && t.timer.Stop() {
		t.alive.Done()
	}
	if t.at = at; at == pace.Never {
		return
	}
	t.alive.Add(1)
	if wait := pace.Later(at - t.clock.Now()); t.timer != nil {
		t.timer.Reset(wait)
	} else {
		t.timer = time.AfterFunc(wait, func() {
			defer t.alive.Done()
			t.fire()
		})
	}
}
