package pace

// A stack divides up the permits that a bucket lacks, in the order in which they
// were taken. What the bucket earns pays off the top. So the height of the stack
// at a charge is the least that the bucket has lacked since, and a refund taken
// from there down leaves the stack as if the charge had been smaller all along.
//
// It has at most one layer for each open charge. The zero stack is empty.
type stack struct {
	top    *layer
	height int64 // the permits in all layers
}

// A layer is the permits taken since the layer below, up to and including a charge.
// An empty one has left the stack, and its charges belong to the layer below.
type layer struct {
	below, above *layer
	permits      int64
	open         int // charges that end here and are not settled
}

// push opens a charge that has brought the stack to the given height. It returns
// nil if that is no higher than before.
func (s *stack) push(height int64) *layer {
	if height <= s.height {
		return nil
	}
	l := &layer{below: s.top, permits: height - s.height, open: 1}
	if s.top != nil {
		s.top.above = l
	}
	s.top, s.height = l, height
	return l
}

// trim pays off all that is above the given height.
func (s *stack) trim(height int64) { s.pay(s.top, s.height-height) }

// settle closes the charge for which push returned l, and refunds up to most of it.
func (s *stack) settle(l *layer, most int64) (refund int64) {
	if l = l.current(); l == nil {
		return 0
	}
	l.open--
	refund = s.pay(l, most)
	if l.open == 0 && l.permits > 0 { // no charge ends here any more
		if l.above != nil {
			l.above.permits += l.permits
		} else {
			s.height -= l.permits
		}
		s.unlink(l)
	}
	return refund
}

// pay removes up to most permits, from l downwards.
func (s *stack) pay(l *layer, most int64) (paid int64) {
	for ; l != nil && paid < most; l = l.below {
		n := min(l.permits, most-paid)
		paid += n
		if l.permits -= n; l.permits == 0 {
			s.unlink(l)
		}
	}
	s.height -= paid
	return paid
}

func (s *stack) unlink(l *layer) {
	if l.below != nil {
		l.below.above = l.above
		l.below.open += l.open
	}
	if l.above != nil {
		l.above.below = l.below
	} else {
		s.top = l.below
	}
	l.above, l.permits = nil, 0
}

// current returns the layer to which l's charges belong by now, or nil. It points
// the empty layers on the way straight there, so that no chain is walked twice.
func (l *layer) current() *layer {
	found := l
	for found != nil && found.permits == 0 {
		found = found.below
	}
	for l != found {
		l.below, l = found, l.below
	}
	return found
}
