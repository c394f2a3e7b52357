package sched

import (
	"errors"
	"slices"
)

var errDeclined = errors.New("declined")

// books are the driver's own record of its payments.
type books struct {
	open           []*Payment
	unsettled      int // charges
	spent, settled int // permits
}

// costOf returns what j costs on a quota. It changes when j merges.
func costOf(j *modelJob, quota int) int { return (j.Bytes + quota) % 4 }

// payUp begins whatever the schedule asks for on behalf of quotas, and leaves each to end later.
func (d *driver) payUp() {
	if len(d.cfg.Quotas) == 0 {
		return
	}
	for _, p := range d.s.TakeRecalled() {
		d.expect(p.recalled, "a payment was recalled unawares")
	}
	for _, claim := range d.s.TakeRefunds() {
		claim.Settle(0)
	}
	if d.s.Unpriced() {
		d.price()
	}
	for d.s.Owes(true) {
		d.pay()
	}
	stuck := d.s.Next() == nil && !d.s.HasFailed() && !d.s.Unpriced() && !d.s.ledger.pricing && len(d.books.open) == 0
	d.expect(!stuck || !slices.ContainsFunc(d.keys, d.mayStart), "a key waits for a quota that nobody is paying")
}

func (d *driver) price() {
	bills := d.s.Quote()
	for _, b := range bills {
		for _, j := range b.Jobs() {
			if d.oneIn(20) {
				b.Err = errDeclined
				break
			}
			costs := make([]int, len(d.cfg.Quotas))
			for q, quota := range d.cfg.Quotas {
				if quota.Priced {
					costs[q] = costOf(modelOf(j), q)
				}
			}
			b.Costs = append(b.Costs, costs)
		}
	}
	d.later(func() {
		d.s.Priced(bills)
		d.did("Priced")
	})
}

func (d *driver) pay() {
	p, _ := d.s.BeginPayment()
	sameLimiter := func(o *Payment) bool {
		return o.Quota == p.Quota && (o.Key == p.Key || !d.cfg.Quotas[p.Quota].Own)
	}
	d.expect(p.N > 0 && !slices.ContainsFunc(d.books.open, sameLimiter), "a limiter has two payments under way, or one of nothing")
	d.books.open = append(d.books.open, p)
	d.did("BeginPayment")
	d.later(func() {
		d.books.open = slices.DeleteFunc(d.books.open, sameLimiter)
		switch {
		case p.recalled && d.oneIn(2):
			d.s.Abandoned(p)
		case d.oneIn(8):
			d.s.Declined(p, errDeclined, d.oneIn(2))
		default:
			d.books.unsettled++
			d.s.Paid(p, func(used int) {
				d.expect(used <= p.N, "more was taken from a payment than it held")
				d.books.unsettled, d.books.settled = d.books.unsettled-1, d.books.settled+used
			})
		}
		d.did("Paid")
	})
}

// spend settles what a has taken, at the cost that its jobs have now.
func (d *driver) spend(a *Attempt) {
	for q, quota := range d.cfg.Quotas {
		cost := 0
		for _, j := range a.Jobs {
			cost += costOf(modelOf(j), q)
		}
		if !quota.Priced {
			cost = 1
		}
		d.expect(a.Bill.total[q] == cost, "an attempt that costs %d was billed %d", cost, a.Bill.total[q])
		d.books.spent += cost
		a.Bill.Claims[q].Settle(cost)
	}
}
