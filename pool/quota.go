package pool

import (
	"context"
	"errors"
	"fmt"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/ticker"
)

// A payment is a leader's wait for one quota.
type payment struct {
	ctx   context.Context
	quota int // index in Config.Quotas
}

// beginPayment makes w the leader, to pay the next quota that j owes.
func (w *worker[T]) beginPayment(j *job[T]) {
	parent := j.values // a Do's context, whose deadline the limiter should see
	if j.caller == nil {
		parent = j.withValues(w.p.ctx)
	}
	ctx, cancel := context.WithCancel(parent)
	w.p.leader = leader[T]{waiting: true, job: j.ref(), cancel: cancel}
	w.step, w.value, w.payment = paying, j.value, payment{ctx, int(j.paid)}
}

func (w *worker[T]) pay() error {
	quota, cost := w.p.cfg.Quotas[w.payment.quota], 1
	if quota.Cost != nil {
		cost = quota.Cost(w.value)
	}
	err := invalid.Negative("Cost", cost)
	if cost > 0 {
		err = quota.Limiter.WaitN(w.payment.ctx, cost)
	}
	if err == nil {
		return nil
	}
	if errors.Is(err, ticker.ErrTooLarge) || errors.Is(err, ticker.ErrInvalid) {
		err = Permanent(err)
	}
	return fmt.Errorf("quota %d: %w", w.payment.quota, err)
}

// endPayment records how the wait ended. A failure counts as an attempt, but
// spends none of the pool's or the key's permits.
func (w *worker[T]) endPayment() {
	was, err := w.p.leader, w.err
	was.cancel()
	w.p.leader = leader[T]{}
	w.reset()
	switch j := was.job.waiting(); {
	case j == nil || j.abandoned():
	case err == nil:
		j.paid++
	case !was.recalled:
		w.begin(j)
		w.step, w.err = judging, err
	}
}
