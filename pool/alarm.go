package pool

import (
	"sync"
	"time"

	"github.com/drip/drip/internal/pace"
)

// An alarm is the one timer that serves every delay, hold, key and idle worker.
type alarm struct {
	ring  func()
	clock pace.Clock
	alive *sync.WaitGroup // counts the alarm while it is set or ringing

	timer *time.Timer
	at    time.Duration // pace.Never if it is not set
}

// need makes sure that the alarm rings by the given time, or stops it if that is
// pace.Never. It never moves it later: ringing early costs less than moving for every job.
func (a *alarm) need(at time.Duration) {
	if at < a.at || at == pace.Never && a.at != pace.Never {
		a.set(at)
	}
}

func (a *alarm) set(at time.Duration) {
	if a.timer != nil && a.timer.Stop() {
		a.alive.Done()
	}
	if a.at = at; at == pace.Never {
		return
	}
	a.alive.Add(1)
	if wait := at - a.clock.Now(); a.timer != nil {
		a.timer.Reset(wait)
	} else {
		a.timer = time.AfterFunc(wait, func() {
			defer a.alive.Done()
			a.ring()
		})
	}
}
