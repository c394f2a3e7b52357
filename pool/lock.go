package pool

import "sync"

// A mutex is a sync.Mutex that, when it is taken, stays away for a moment before it waits.
//
// A plain one is snatched the instant it is free, so the pool's state moves between
// cores twice for each job. With eight submitters on two cores, that made a job cost
// four times as much. The pauses are few and short, as they are wasted on a holder
// whose thread is not running.
type mutex struct{ sync.Mutex }

func (m *mutex) Lock() {
	if !m.TryLock() {
		m.lockAfterPausing()
	}
}

func (m *mutex) lockAfterPausing() {
	for _, turns := range [...]int{4000, 16_000} { // about 1 and 5 µs
		for range turns {
		}
		if m.TryLock() {
			return
		}
	}
	m.Mutex.Lock()
}
