package ticker

// NewCalendarOn is NewCalendar on a wall clock that a test can set.
var NewCalendarOn = newCalendar

// Keys returns how many keys s remembers.
func (s *Slots) Keys() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.keys)
}
