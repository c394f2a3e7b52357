package pool_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

func TestPostponeDebouncesUpToItsBound(t *testing.T) {
	for name, c := range map[string]struct {
		postpone time.Duration
		want     []time.Duration
	}{
		"unset":   {0, ms(5000)},
		"quiet":   {time.Minute, ms(9000)},
		"bounded": {2500 * time.Millisecond, ms(7500)},
	} {
		scenarioCase(t, name, func(t *testing.T) {
			s := newScenario(t, pool.Config[string]{Workers: 1, Coalesce: pool.Coalesce[string]{ID: firstLetter, Postpone: c.postpone}}, nil)
			for _, edit := range scenarioJobs("a", 5) {
				require.NoError(t, s.SubmitAt(t.Context(), edit, time.Now().Add(5*time.Second)))
				scenarioSleep(time.Second)
			}
			s.finishWithin(time.Hour)
			assert.Equal(t, c.want, s.Times())
			assert.NoError(t, s.resultOf("a4"))
		})
	}
}

func TestAMergeRenewsMaxAge(t *testing.T) {
	cfg := pool.Config[string]{Workers: 1, MaxAttempts: 3, MaxAge: 30 * time.Second, Backoff: fixedBackoff(2 * time.Second), Coalesce: pool.Coalesce[string]{ID: firstLetter}}
	scenarioCase(t, "into an attempt that fails", func(t *testing.T) {
		s := newScenario(t, cfg, func(_ context.Context, job string, _ int) error {
			if job == "a2" {
				return nil
			}
			time.Sleep(29500 * time.Millisecond)
			return errBroken
		})
		s.submit("a1")
		scenarioSleep(29 * time.Second)
		s.submit("a2")
		s.finishWithin(time.Minute)
		assert.NoError(t, s.resultOf("a2"))
	})
	scenarioCase(t, "into a job that waits", func(t *testing.T) {
		s := newScenario(t, cfg, nil)
		s.Pause()
		s.submit("a1")
		scenarioSleep(29 * time.Second)
		s.submit("a2")
		s.finishWithin(time.Minute)
		assert.ErrorIs(t, s.resultOf("a2"), pool.ErrExpired)
		assert.Equal(t, 59*time.Second, s.Now())
	})
}

func TestAMergeKeepsAFailingJobsBackoffGrowing(t *testing.T) {
	for _, postpone := range []time.Duration{0, time.Second} {
		scenarioCase(t, postpone.String(), func(t *testing.T) {
			var s scenario
			cfg := pool.Config[string]{Workers: 1, MaxAttempts: 3, Coalesce: pool.Coalesce[string]{ID: firstLetter, Postpone: postpone}}
			s = newScenario(t, cfg, func(ctx context.Context, job string, _ int) error { return errors.Join(errBroken, s.Submit(ctx, job)) })
			s.submit("a")
			scenarioSleep(5 * time.Minute)
			assert.Less(t, len(s.Times()), 60)
			assert.Greater(t, len(s.Times()), 10)
		})
	}
}
