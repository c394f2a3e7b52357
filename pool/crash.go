package pool

// A user's function can fail to return in two ways. A panic can be recovered. A
// runtime.Goexit cannot: the goroutine ends, having run only its deferred calls.
// These helpers see to it that the pool's own work gets done either way.

// guard calls f, and then crashed if f did not return.
func guard(f func(), crashed func(*PanicError)) {
	returned := false
	defer func() {
		if !returned {
			crashed(newPanicError(recover()))
		}
	}()
	f()
	returned = true
}

// each calls f for every item, even if one call ends the goroutine.
func each[E any](items []E, f func(E)) { count(0, len(items), func(i int) { f(items[i]) }) }

// count is each for the numbers from i up to end.
func count(i, end int, f func(int)) {
	defer func() {
		if i < end {
			count(i+1, end, f)
		}
	}()
	for ; i < end; i++ {
		f(i)
	}
}
