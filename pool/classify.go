package pool

import (
	"fmt"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/internal/sched"
)

// classify asks the user's functions for an arrival's terms, and encodes it if it is to be stored.
func (s *settings[T]) classify(a *arrival[T]) (err error) {
	defer recoverInto(&err)
	t := &a.terms
	if s.Priority != nil {
		t.Priority = s.Priority(a.value)
	}
	if s.Keys.Of != nil {
		t.Key = s.Keys.Of(a.value)
	}
	if s.Coalesce.ID != nil {
		t.ID = s.Coalesce.ID(a.value)
	}
	if t.Size, err = s.sizeOf(a.value, t.Costs); err != nil {
		return err
	}
	if t.Plan, err = s.planOf(t.Key); err != nil {
		return err
	}
	if s.Store != nil && a.record == nil && (a.submitted || t.ID != "") { // a job from Do may merge into a stored one
		a.record = &record{since: a.at.Round(0)}
		a.record.job, err = s.codec.Encode(a.value)
	}
	return err
}

// sizeOf appends value's costs to the given slice.
func (s *settings[T]) sizeOf(value T, costs []int) (size sched.Size, err error) {
	if s.batch.BytesOf != nil {
		n := s.batch.BytesOf(value)
		if err := invalid.Negative("BytesOf", n); err != nil {
			return size, err
		}
		size.Bytes = min(n-1, s.batch.MaxBytes) + 1 // any job above the limit goes alone, and this way a sum cannot overflow
	}
	size.Costs, err = s.costsOf(value, costs)
	return size, err
}

// costsOf appends what value costs of each resource, if any has a Cost.
func (s *settings[T]) costsOf(value T, costs []int) ([]int, error) {
	for i := 0; s.priced && i < len(s.resources); i++ {
		r, n := &s.resources[i], 0
		if r.cost != nil {
			n = r.cost(value)
		}
		if n < 0 {
			return nil, r.blame(invalid.Negative("Cost", n))
		}
		costs = append(costs, n)
	}
	return costs, nil
}

func (s *settings[T]) planOf(key string) (plan sched.Plan, err error) {
	if s.Keys.Weight != nil {
		plan.Weight = max(s.Keys.Weight(key), 1)
	}
	if s.Keys.Limit == nil {
		return plan, nil
	}
	l := s.Keys.Limit(key)
	if !l.valid() {
		return plan, l.check(fmt.Sprintf("Keys.Limit(%q)", key))
	}
	if s.AdaptRate && !l.bounded() && !s.Limit.bounded() {
		return plan, s.checkCeiling(fmt.Sprintf("Keys.Limit(%q)", key), l)
	}
	plan.Rate, plan.Burst = pace.Rate(l.rate), int64(l.burst)
	return plan, nil
}

// replan asks again for the plan of each arrival's key.
func (s *settings[T]) replan(arrivals []arrival[T]) (err error) {
	defer recoverInto(&err)
	for i := 0; i < len(arrivals) && err == nil; i++ {
		t := &arrivals[i].terms
		t.Plan, err = s.planOf(t.Key)
	}
	return err
}

// recoverInto, when deferred, turns a panic on a caller's own goroutine into an error.
func recoverInto(err *error) {
	if v := recover(); v != nil {
		*err = newPanicError(v)
	}
}
