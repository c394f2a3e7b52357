package pool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drip/drip/internal/credit"
	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/internal/sched"
	"github.com/drip/drip/ticker"
)

// mostOutageBackoff keeps the wait for an unavailable limiter at 1.6 s or less.
const mostOutageBackoff = 5

// price asks what the next attempts of some lanes will cost.
func (p *Pool[T]) price() {
	type quote struct {
		bill   *sched.Bill
		values []T // copied, since a waiting job can leave at any time
	}
	bills := p.jobs.Quote()
	quotes := make([]quote, len(bills))
	for i, b := range bills {
		quotes[i].bill = b
		for _, j := range b.Jobs() {
			quotes[i].values = append(quotes[i].values, jobAt[T](j).value)
		}
	}
	p.errand(func() {
		each(quotes, func(q quote) {
			b := q.bill
			guard(func() { b.Err = p.addCosts(b, q.values) }, func(crash *PanicError) { b.Err = crash })
		})
	}, func() { p.jobs.Priced(bills) })
}

func (p *Pool[T]) addCosts(b *sched.Bill, values []T) error {
	for _, value := range values {
		costs := make([]int, len(p.cfg.Quotas))
		for i, q := range p.cfg.Quotas {
			if q.Cost != nil {
				costs[i] = q.Cost(value)
			}
			if err := invalid.Negative("Cost", costs[i]); err != nil {
				return quotaError(i, err)
			}
		}
		b.Costs = append(b.Costs, costs)
	}
	return nil
}

func quotaError(quota int, err error) error {
	if errors.Is(err, ticker.ErrTooLarge) || errors.Is(err, ticker.ErrInvalid) {
		err = Permanent(err)
	}
	return fmt.Errorf("quota %d: %w", quota, err)
}

// pay waits for the payment that is owed.
func (p *Pool[T]) pay() {
	payment, jobs := p.jobs.BeginPayment()
	first := jobAt[T](jobs[0])
	deadline, values := soleDeadline(first, p.cfg.batch.MaxSize), first.values
	ctx, cancel := context.WithCancelCause(p.ctx)
	p.payments[payment] = cancel

	var settle func(int)
	var err error
	var tooLarge bool
	p.errand(func() {
		guard(func() {
			ctx := ctx
			if !deadline.IsZero() {
				var cancel context.CancelFunc
				ctx, cancel = context.WithDeadline(ctx, deadline)
				defer cancel()
			}
			ctx = &attemptContext{Context: ctx, values: values, origin: &p.origin}
			if settle, err = p.chargePatiently(ctx, payment); err != nil {
				err, tooLarge = quotaError(payment.Quota, err), errors.Is(err, ticker.ErrTooLarge)
			}
		}, func(crash *PanicError) { err = crash })
	}, func() {
		switch {
		case err == nil:
			p.jobs.Paid(payment, settle)
		case context.Cause(ctx) == errRecalled: //nolint:errorlint // the cause is this very value
			p.jobs.Abandoned(payment)
		default:
			p.jobs.Declined(payment, err, tooLarge)
		}
		cancel(nil)
		delete(p.payments, payment)
	})
}

// soleDeadline returns the deadline of the one Do that a payment is for, so that a
// limiter can refuse at once a wait that would pass it. It returns zero if others
// could come to share the attempt, and so its failure.
func soleDeadline[T any](first *job[T], maxSize int) (deadline time.Time) {
	if c := first.callers; maxSize == 1 && c != nil && c.ctx != nil && first.ID() == "" {
		deadline, _ = c.ctx.Deadline()
	}
	return deadline
}

// chargePatiently is charge, tried again for as long as the limiter is unavailable.
func (p *Pool[T]) chargePatiently(ctx context.Context, payment *sched.Payment) (settle func(int), err error) {
	quota, outage := payment.Quota, &p.outages[payment.Quota]
	for failures := 1; ; failures++ {
		settle, err = p.charge(ctx, quota, payment.Key, payment.N)
		if !errors.Is(err, ticker.ErrUnavailable) || ctx.Err() != nil {
			if err == nil {
				outage.answered(quota, failures > 1)
			}
			return settle, err
		}
		if failures == 1 {
			outage.begin(quota, err)
			defer outage.end()
		}
		select {
		case <-time.After(pace.Backoff(min(failures, mostOutageBackoff))):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// charge takes n permits from a quota. settle is nil unless the quota has Used.
func (p *Pool[T]) charge(ctx context.Context, quota int, key string, n int) (settle func(int), err error) {
	q := &p.cfg.Quotas[quota]
	limiter := q.Limiter
	if q.For != nil {
		limiter = q.For(key)
	}
	switch {
	case limiter == nil:
		return func(int) {}, nil
	case q.Used == nil:
		return nil, limiter.WaitN(ctx, n)
	}
	if charger, ok := limiter.(ticker.Charger); ok {
		return charger.Charge(ctx, n)
	}
	return nil, checkCharger(fmt.Sprintf("For(%q)", key), limiter)
}

// refund gives back what was paid for jobs that never started.
func (p *Pool[T]) refund() {
	claims := p.jobs.TakeRefunds()
	p.errand(func() {
		each(claims, func(c credit.Claim) { guard(func() { c.Settle(0) }, logUnsettled) })
	}, func() {})
}

// settleCharge tells a quota what an attempt really used. One that was estimated at
// nothing has made no charge to correct, so it makes an empty one now.
func (p *Pool[T]) settleCharge(quota int, key string, claim credit.Claim, used int) {
	guard(func() {
		if len(claim) > 0 || used == 0 {
			claim.Settle(used)
		} else if settle, err := p.charge(p.ctx, quota, key, 0); err == nil {
			settle(used)
		} else {
			logError("drip: a quota was not told what a job used", quotaError(quota, err))
		}
	}, logUnsettled)
}

func logUnsettled(crash *PanicError) { logError("drip: a quota was not told what a job used", crash) }
