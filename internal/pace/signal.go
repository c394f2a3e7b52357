package pace

// Signal sends on c if that needs no waiting, and reports whether it did.
func Signal(c chan<- struct{}) bool {
	select {
	case c <- struct{}{}:
		return true
	default:
		return false
	}
}

// Signalled receives from c if that needs no waiting, and reports whether it did.
func Signalled(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
