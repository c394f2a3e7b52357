package sched

import "github.com/drip/drip/internal/credit"

// A Payment is a wait for N permits from one quota, from BeginPayment until Paid,
// Declined or Abandoned.
type Payment struct {
	Quota, N int
	Key      string

	lane     *lane
	job      Ref // the one that was first when it began
	recalled bool
}

// Owes reports whether a payment should begin. One to a key's own quota begins
// ahead of time, and one to a shared quota only if a worker is free.
func (s *Schedule) Owes(workerFree bool) bool {
	return len(s.cfg.Quotas) > 0 && s.debt(workerFree).lane != nil
}

func (s *Schedule) debt(workerFree bool) (owed debt) {
	if first := s.unpaid.First(); first != nil {
		l := first.Value
		q := s.ownShortfall(l)
		return debt{l, q, l.bill.total[q] - s.account(l, q).Balance()}
	}
	if workerFree && !s.Undecided() {
		_, owed = s.survey()
	}
	return owed
}

// BeginPayment returns the payment that Owes has found, and the jobs that it is
// for. Those are good until the schedule next changes.
func (s *Schedule) BeginPayment() (*Payment, []*Job) {
	owed := s.debt(true)
	l, jobs := owed.lane, owed.lane.bill.jobs
	p := &Payment{Quota: owed.quota, N: owed.n, Key: l.key.Key, lane: l, job: jobs[0].Ref()}
	s.account(l, p.Quota).payment = p
	l.refs++
	s.place(l)
	return p, jobs
}

// Paid turns p into credit. settle is nil if the charge is never to be corrected.
func (s *Schedule) Paid(p *Payment, settle func(used int)) {
	s.account(p.lane, p.Quota).Add(p.N, settle)
	s.Abandoned(p)
}

// Declined fails the attempt that p was for, if that is still its lane's next. A
// batch that cost more than the limiter can ever grant is halved instead.
func (s *Schedule) Declined(p *Payment, err error, tooLarge bool) {
	l := p.lane
	switch b := l.bill; {
	case b == nil || b.jobs[0] != p.job.Waiting():
	case tooLarge && b.total[p.Quota] < p.N: // the batch has lost a job, or a merge has made this one cheaper
	case tooLarge && len(b.jobs) > 1 && s.cfg.Quotas[p.Quota].Priced:
		l.halvedTo = len(b.jobs) / 2
		l.voidBill()
	case s.ledger.priced:
		b.Err, l.quote = err, nil
	default:
		b.name(s.cut(l, nil))
		b.Err = err
	}
	s.Abandoned(p)
}

// Abandoned ends p with nothing gained, and nobody to blame.
func (s *Schedule) Abandoned(p *Payment) {
	s.account(p.lane, p.Quota).payment = nil
	p.lane.refs--
	s.place(p.lane)
}

// TakeRecalled returns the payments that are no longer wanted, each once.
func (s *Schedule) TakeRecalled() (recalled []*Payment) {
	g := &s.ledger
	if s.unpriced.Len() == 0 && !g.pricing && s.aside == 0 { // or a lane may be about to come back
		firsts := s.firstLanes()
		for q := range g.accounts {
			need := 0
			for _, l := range firsts {
				need = max(need, l.bill.total[q])
			}
			s.review(&g.accounts[q], need)
		}
	}
	recalled, g.recalled = g.recalled, nil
	return recalled
}

// HasRefunds reports whether TakeRefunds has anything to give.
func (s *Schedule) HasRefunds() bool { return len(s.ledger.refunds) > 0 }

// TakeRefunds returns the credit that no job is left to use.
func (s *Schedule) TakeRefunds() (refunds []credit.Claim) {
	refunds, s.ledger.refunds = s.ledger.refunds, nil
	return refunds
}

// review lets go of what an account has beyond need, the cost of the next attempt
// to use it. Being overtaken never recalls a payment, or a dear job could starve.
func (s *Schedule) review(a *account, need int) {
	if p := a.payment; p != nil && !p.recalled && (need == 0 || p.job.Waiting() == nil && need < p.N) {
		p.recalled = true
		s.ledger.recalled = append(s.ledger.recalled, p)
	}
	if need == 0 && a.Balance() > 0 {
		if claim := a.Take(a.Balance()); len(claim) > 0 {
			s.ledger.refunds = append(s.ledger.refunds, claim)
		}
	}
}
