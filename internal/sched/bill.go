package sched

import (
	"github.com/drip/drip/internal/credit"
	"github.com/drip/drip/internal/order"
)

// mostWeight bounds what one attempt adds to the ledger's clock, so that it cannot overflow.
const mostWeight = 1 << 30

// A Bill is what a lane's next attempt costs. It is void once one of its jobs has left.
type Bill struct {
	// Costs has a row for each job that has been priced, and a column for each quota.
	Costs [][]int
	// Err is why the attempt cannot be paid for.
	Err error
	// Claims are the permits that a started attempt has taken, for each quota.
	Claims []credit.Claim

	lane  *lane
	jobs  []*Job
	total []int // for each quota
}

// Jobs returns the jobs to be priced. It is good until the schedule next changes.
func (b *Bill) Jobs() []*Job { return b.jobs }

// A tab is the part of a lane that deals with quotas.
type tab struct {
	bill      *Bill
	quote     *Bill             // the bill that is being priced
	atPricing order.Node[*lane] // in unpriced, while it has no bill or that bill's job has been overtaken
	accounts  []account         // with the quotas that are each key's own

	// Lanes share a quota by cost. Each attempt is given a span on the ledger's
	// clock as long as its cost, and the one whose span finishes first goes first.
	start, finish int64
	spanned       bool // start has been set since the lane's last attempt
}

// costs returns what the next attempt owes each quota, which is nothing in a pool without any.
func (t *tab) costs() []int {
	if t.bill == nil {
		return nil
	}
	return t.bill.total
}

func (t *tab) voidBill() { t.bill, t.quote = nil, nil }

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
			if len(b.Costs) > 0 {
				b.Err = nil
			}
			b.jobs = b.jobs[:max(len(b.Costs), 1)]
			s.present(b)
			s.place(l)
		}
	}
	s.ledger.pricing, s.ledger.justPriced = false, true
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
	for _, j := range jobs {
		j.billed = true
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
		if !l.spanned {
			l.start, l.spanned = s.ledger.clock, true
		}
		l.finish = l.start + int64(min(max(b.total[s.ledger.weighedBy], 1), mostWeight))
	}
}

// overtaken reports whether l's bill is not for the job that is now first.
func (s *Schedule) overtaken(l *lane) bool {
	return l.bill == nil || l.bill.Err == nil && l.bill.jobs[0] != s.front(l)
}

// billingStage returns the stage of a lane that nothing but quotas holds back.
func (s *Schedule) billingStage(l *lane) stage {
	if !s.ledger.priced && s.overtaken(l) {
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
	case l.stage < pricing || l.quote != nil || !s.overtaken(l):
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
