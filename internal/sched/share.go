package sched

// mostWeight bounds what one attempt adds to the ledger's clock, so that it cannot overflow.
const mostWeight = 1 << 30

// A share is how lanes divide a quota by cost. Each attempt is given a span on the
// ledger's clock as long as its cost, and the one whose span finishes first goes first.
type share struct {
	start, finish int64
	spanned       bool // start has been set since the lane's last attempt

	// A span is scaled by how far the lane's estimates have been off lately, so
	// that a cautious key gets no less than an exact one. Both sums fade.
	estimated, used float64
}

// span sets the span of the lane's next attempt. Pricing it again does not move its start.
func (sh *share) span(clock int64, estimate int) {
	if !sh.spanned {
		sh.start, sh.spanned = clock, true
	}
	weight := float64(estimate)
	if sh.estimated > 0 {
		weight *= sh.used / sh.estimated
	}
	sh.finish = sh.start + int64(min(max(weight, 1), mostWeight))
}

// learnCost records what an attempt really used of the quota by which lanes are weighed.
func (s *Schedule) learnCost(l *lane, b *Bill) {
	const fade = 0.875
	if q := s.ledger.weighedBy; b.Used != nil && b.Used[q] >= 0 && b.total[q] > 0 {
		l.estimated, l.used = fade*l.estimated+float64(b.total[q]), fade*l.used+float64(b.Used[q])
	}
}
