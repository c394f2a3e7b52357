package pool

import (
	"fmt"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/internal/sched"
)

// classify asks the user's functions for a job's terms.
func (s *settings[T]) classify(value T, t *sched.Terms) (err error) {
	defer recoverInto(&err)
	if s.Priority != nil {
		t.Priority = s.Priority(value)
	}
	if s.Keys.Of != nil {
		t.Key = s.Keys.Of(value)
	}
	if s.Coalesce.ID != nil {
		t.ID = s.Coalesce.ID(value)
	}
	if t.Bytes, err = s.bytesOf(value); err == nil && s.Keys.Limit != nil {
		t.Plan, err = s.planOf(t.Key)
	}
	return err
}

func (s *settings[T]) bytesOf(value T) (int, error) {
	if s.batch.BytesOf == nil {
		return 0, nil
	}
	n := s.batch.BytesOf(value)
	// Any job above the limit goes alone, and this way a sum of sizes cannot overflow.
	return min(n-1, s.batch.MaxBytes) + 1, invalid.Negative("BytesOf", n)
}

func (s *settings[T]) planOf(key string) (sched.Plan, error) {
	l := s.Keys.Limit(key)
	if !l.valid() {
		return sched.Plan{}, l.check(fmt.Sprintf("Keys.Limit(%q)", key))
	}
	if s.AdaptRate && !l.bounded() && !s.Limit.bounded() {
		return sched.Plan{}, s.checkCeiling(fmt.Sprintf("Keys.Limit(%q)", key), l)
	}
	return sched.Plan{Rate: pace.Rate(l.rate), Burst: int64(l.burst)}, nil
}

// recoverInto, when deferred, turns a panic on a caller's own goroutine into an error.
func recoverInto(err *error) {
	if v := recover(); v != nil {
		*err = newPanicError(v)
	}
}
