// Package heaptest measures memory, for tests and benchmarks.
package heaptest

import "runtime"

// Live returns the bytes of heap that are still reachable.
func Live() int64 {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go only in the second
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}
