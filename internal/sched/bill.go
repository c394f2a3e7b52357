package sched

import (
	"slices"

	"github.com/drip/drip/internal/credit"
	"github.com/drip/drip/internal/order"
)

// A Bill is what a lane's next attempt costs. A job that leaves is struck off it.
type Bill struct {
	// Costs has a row for each job that has been priced, and a column for each quota.
	Costs [][]int
	// Err is why the attempt cannot be paid for.
	Err error
	// Claims are the permits that a started attempt has taken, for each quota.
	Claims []credit.Claim
	// Used is what that attempt really cost, for each quota: negative if it is not known, and nil if none is.
	Used []int

	lane   *lane
	jobs   []*Job
	total  []int // for each quota
	struck int   // how many jobs have left
}

// Jobs returns the jobs to be priced. It is good until the schedule next changes.
func (b *Bill) Jobs() []*Job { return b.jobs }

// A tab is the part of a lane that deals with quotas.
type tab struct {
	bill      *Bill
	quote     *Bill             // the bill that is being priced
	atPricing order.Node[*lane] // in unpriced, while its bill is outdated
	accounts  []account         // with the quotas that are each key's own

	share
}

// costs returns what the next attempt owes each quota, which is nothing in a pool without any.
func (t *tab) costs() []int {
	if t.bill == nil {
		return nil
	}
	return t.bill.total
}

func (t *tab) voidBill() { t.bill, t.quote = nil, nil }

// strike takes j, which is no longer ready, off l's bills. The rest of a batch is not
// priced again, or one that keeps losing jobs might never start.
func (s *Schedule) strike(l *lane, j *Job) {
	if q := l.quote; q != nil && int(j.row) < len(q.jobs) && q.jobs[j.row] == j {
		q.jobs[j.row] = nil // its costs may be being written, so Priced closes the gap
	}
	b := l.bill
	if b == nil {
		return
	}
	switch i := slices.Index(b.jobs, j); {
	case i < 0:
	case len(b.jobs) == 1 || !s.ledger.priced || b.Err != nil:
		l.bill = nil
	default:
		for q, cost := range b.Costs[i] {
			b.total[q] -= cost
		}
		b.jobs, b.Costs, b.struck = without(b.jobs, i), without(b.Costs, i), b.struck+1
	}
}

// without removes s[i] by moving those before it, since it is mostly the oldest jobs that leave.
func without[E any](s []E, i int) []E {
	copy(s[1:], s[:i])
	return s[1:]
}

// Unpriced reports whether Quote has anything to give.
func (s *Schedule) Unpriced() bool { return s.unpriced.Len() > 0 && !s.ledger.pricing }

// Undecided reports whether a better job than Next's may be waiting for its price.
// Just after Priced it reports false, so that a stream of arrivals cannot stop every start.
func (s *Schedule) Undecided() bool {
	return (s.unpriced.Len() > 0 || s.ledger.pricing) && !s.ledger.justPriced
}

// Quote returns the bills that need their Costs filled in. Priced comes next.
func (s *Schedule) Quote() (bills []*Bill) {
	s.ledger.pricing, s.ledger.justPriced = true, false
	for s.unpriced.Len() > 0 {
		l := s.unpriced.First().Value
		s.unpriced.Remove(&l.atPricing)
		l.quote = s.newBill(l)
		bills = append(bills, l.quote)
	}
	return bills
}

// Priced takes back the bills from Quote. One with an Err has the Costs of the jobs
// before the one at fault. Those go ahead, and that job fails when it is first.
func (s *Schedule) Priced(bills []*Bill) {
	for _, b := range bills {
		if l := b.lane; l.quote == b {
			if l.quote = nil; b.keepPriced() {
				s.present(b)
			}
			s.place(l)
		}
	}
	s.ledger.pricing, s.ledger.justPriced = false, true
}

// keepPriced leaves on b the jobs that have a price and are still there, and reports whether there are any.
func (b *Bill) keepPriced() bool {
	if len(b.Costs) == 0 {
		b.jobs = b.jobs[:1]
		return b.jobs[0] != nil
	}
	kept := 0
	for i, costs := range b.Costs {
		if j := b.jobs[i]; j != nil {
			b.jobs[kept], b.Costs[kept] = j, costs
			kept++
		}
	}
	b.jobs, b.Costs, b.Err = b.jobs[:kept], b.Costs[:kept], nil
	return kept > 0
}

func (s *Schedule) newBill(l *lane) *Bill {
	b := &Bill{lane: l}
	if s.ledger.priced {
		b.name(s.cut(l, nil))
	} else { // every batch costs the same, so it can be cut when the permit comes
		b.name([]*Job{s.front(l)})
	}
	return b
}

func (b *Bill) name(jobs []*Job) {
	b.jobs = jobs
	for row, j := range jobs {
		j.billed, j.row = true, int32(row)
	}
}

// present makes b its lane's bill.
func (s *Schedule) present(b *Bill) {
	l := b.lane
	l.bill, l.quote, b.total = b, nil, make([]int, len(s.cfg.Quotas))
	for q, quota := range s.cfg.Quotas {
		for _, costs := range b.Costs {
			b.total[q] = credit.Sum(b.total[q], costs[q])
		}
		if !quota.Priced {
			b.total[q] = 1
		}
	}
	if s.ledger.priced {
		l.span(s.ledger.clock, b.total[s.ledger.weighedBy])
	}
}

// outdated reports whether l needs a new bill: it has none, or that is not for the
// job that is now first, or has lost half of its jobs.
func (s *Schedule) outdated(l *lane) bool {
	b := l.bill
	return b == nil || b.Err == nil && (b.jobs[0] != s.front(l) || b.struck >= len(b.jobs))
}

// billingStage returns the stage of a lane that nothing but quotas holds back.
func (s *Schedule) billingStage(l *lane) stage {
	if !s.ledger.priced && s.outdated(l) {
		s.present(s.newBill(l))
	}
	switch {
	case l.bill == nil:
		return pricing
	case l.bill.Err != nil:
		return failed
	}
	switch q := s.ownShortfall(l); {
	case q < 0:
		return inLine
	case s.account(l, q).payment == nil:
		return unpaid
	}
	return paying
}

// reviewTab asks for a price if l needs one, and lets go of credit that it does not.
func (s *Schedule) reviewTab(l *lane) {
	switch {
	case l.stage < pricing || l.quote != nil || !s.outdated(l):
		s.unpriced.Remove(&l.atPricing)
	case !l.atPricing.Queued():
		s.unpriced.Set(&l.atPricing, order.Key{Seq: s.count()})
		s.ledger.justPriced = false
	}
	for q := range l.accounts {
		if l.stage == idle && l.aside == 0 {
			s.review(&l.accounts[q], 0)
		} else if l.bill != nil {
			s.review(&l.accounts[q], l.bill.total[q])
		}
	}
}

// spend takes the cost of l's attempt out of each account.
func (s *Schedule) spend(l *lane) {
	b := l.bill
	b.Claims = make([]credit.Claim, len(b.total))
	for q, cost := range b.total {
		b.Claims[q] = s.account(l, q).Take(cost)
	}
	s.ledger.clock, l.spanned = max(s.ledger.clock, l.finish), false
	s.ledger.justPriced = false
}
