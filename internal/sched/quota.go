package sched

import (
	"slices"

	"github.com/drip/drip/internal/credit"
	"github.com/drip/drip/internal/order"
)

// A Quota is a limiter that attempts must pay.
type Quota struct {
	Own    bool // each key has its own
	Priced bool // jobs have a cost; otherwise an attempt costs 1
}

// An account is the pool's standing with one limiter. A payment adds to its
// credit, and whichever attempt is best when there is enough takes from it.
type account struct {
	credit.Purse
	payment *Payment // the one that is under way
}

// A ledger is the part of a schedule that deals with quotas.
type ledger struct {
	accounts []account // with the shared quotas

	priced     bool // some quota is
	weighedBy  int  // the first that is
	pricing    bool // between Quote and Priced
	justPriced bool
	clock      int64 // the latest finish of a span that has started

	recalled []*Payment
	refunds  []credit.Claim

	firsts []*lane // scratch for survey
	left   []int   // likewise
}

func newLedger(quotas []Quota) ledger {
	first := slices.IndexFunc(quotas, func(q Quota) bool { return q.Priced })
	return ledger{accounts: make([]account, len(quotas)), left: make([]int, len(quotas)), priced: first >= 0, weighedBy: first}
}

// A line is the lanes whose next attempts need the same shared quotas, and are all
// probes or none. A lane waits only behind those that need one of its own.
type line struct {
	needs  uint64 // a bit for each quota; all those past the last bit share it
	probes bool
	order.Queue[*lane]
}

func (s *Schedule) lineFor(l *lane) *line {
	var needs uint64
	for q, cost := range l.costs() {
		if cost > 0 && !s.cfg.Quotas[q].Own {
			needs |= 1 << min(q, 63)
		}
	}
	for _, line := range s.lines {
		if line.needs == needs && line.probes == l.breaker.open {
			return line
		}
	}
	s.lines = append(s.lines, &line{needs: needs, probes: l.breaker.open})
	return s.lines[len(s.lines)-1]
}

func (s *Schedule) account(l *lane, q int) *account {
	if !s.cfg.Quotas[q].Own {
		return &s.ledger.accounts[q]
	}
	if l.accounts == nil {
		l.accounts = make([]account, len(s.cfg.Quotas))
	}
	return &l.accounts[q]
}

// ownShortfall returns the first of l's own quotas that has too little credit for its bill, or -1.
func (s *Schedule) ownShortfall(l *lane) int {
	for q, quota := range s.cfg.Quotas {
		if quota.Own && s.account(l, q).Balance() < l.bill.total[q] {
			return q
		}
	}
	return -1
}

// A debt is a payment that should begin. The zero debt is none.
type debt struct {
	lane     *lane
	quota, n int
}

// survey goes through the first lane of each line, the best first. Each sets credit
// aside, quota by quota, until it comes to one that is short. It returns the best
// lane that has all it needs, and the first shortfall that is not being paid.
func (s *Schedule) survey() (next *lane, owed debt) {
	g := &s.ledger
	for q := range g.accounts {
		g.left[q] = g.accounts[q].Balance()
	}
	for _, l := range s.firstLanes() {
		q, short := s.setCreditAside(l)
		if short == 0 && next == nil {
			next = l
		}
		if short > 0 && owed.lane == nil && g.accounts[q].payment == nil {
			owed = debt{l, q, short}
		}
	}
	return next, owed
}

func (s *Schedule) setCreditAside(l *lane) (quota, short int) {
	left := s.ledger.left
	for q, cost := range l.costs() {
		if s.cfg.Quotas[q].Own {
			continue
		}
		short = cost - left[q]
		if left[q] = max(-short, 0); short > 0 {
			return q, short
		}
	}
	return 0, 0
}

// firstLanes returns the first lane of each line that may go, the best first.
func (s *Schedule) firstLanes() []*lane {
	firsts := s.ledger.firsts[:0]
	for _, line := range s.lines {
		if first := line.First(); first != nil && !s.barred(line) {
			i := len(firsts)
			for firsts = append(firsts, first.Value); i > 0 && first.Key().Before(firsts[i-1].place.Key()); i-- {
				firsts[i], firsts[i-1] = firsts[i-1], firsts[i]
			}
		}
	}
	s.ledger.firsts = firsts
	return firsts
}
