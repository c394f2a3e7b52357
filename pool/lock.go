package pool

import "sync"

const (
	firstPause = 4000 // turns of an empty loop: about a microsecond
	pauses     = 4    // each twice as long as the last, before the goroutine sleeps
)

// A mutex is a sync.Mutex that, when it is taken, stays away for a moment.
//
// A plain one is snatched the instant it is free, so with short jobs the pool's
// state moves between cores twice for each, and that costs more than all the rest.
// Staying away lets the holder get through a few dozen jobs from its own cache.
type mutex struct{ sync.Mutex }

func (m *mutex) Lock() {
	for i := range pauses {
		if m.TryLock() {
			return
		}
		for range firstPause << i {
		}
	}
	m.Mutex.Lock()
}
