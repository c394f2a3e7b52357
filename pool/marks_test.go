package pool_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

func TestOnlyPermanentCarriesOverFromAnInnerPool(t *testing.T) {
	for name, c := range map[string]struct {
		mark   error
		starts []time.Duration
	}{
		"throttled": {pool.Throttled(errBroken, time.Hour), ms(0, 1000, 2000)},
		"permanent": {pool.Permanent(errBroken), ms(0)},
	} {
		scenarioCase(t, name, func(t *testing.T) {
			cfg := pool.Config[string]{Workers: 1, MaxAttempts: 3, Backoff: fixedBackoff(time.Second)}
			inner := newScenario(t, pool.Config[string]{Workers: 1, MaxAttempts: 1, Keys: pool.Keys[string]{Of: firstLetter}}, scenarioOutage(24*time.Hour, c.mark))
			outer := newScenario(t, cfg, func(ctx context.Context, _ string, attempt int) error {
				return fmt.Errorf("inner: %w", inner.Do(ctx, strconv.Itoa(attempt)))
			})
			outer.submit("a")
			outer.finishWithin(time.Minute)
			assert.Equal(t, c.starts, outer.startsOf("a"))
			assert.ErrorIs(t, outer.resultOf("a"), errBroken)
			assert.Zero(t, outer.key("").HeldFor)
		})
	}
}

func TestAnInnerPoolsRefusalCanBeFoundAndPassedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := pool.Config[string]{Workers: 1, MaxAttempts: 1}
		inner := newScenario(t, cfg, scenarioOutage(time.Second, pool.Throttled(errBroken, time.Hour)))
		err := inner.Do(within(t, time.Minute), "a")
		var refusal *pool.ThrottledError
		require.ErrorAs(t, err, &refusal)

		outer := newScenario(t, cfg, scenarioOutage(time.Second, pool.Throttled(err, refusal.Wait)))
		outer.submit("a")
		synctest.Wait()
		assert.Equal(t, time.Hour, outer.key("").HeldFor)
	})
}

func TestAnInnerPoolsSplitOrPerJobDoesNotDivideAnOuterBatch(t *testing.T) {
	for name, mark := range map[string]error{"Split": pool.Split(errBroken), "PerJob": pool.PerJob([]error{pool.PerJob([]error{nil, errBroken})})} {
		scenarioCase(t, name, func(t *testing.T) {
			cfg := pool.Config[string]{Workers: 1}
			inner := newScenario(t, cfg, scenarioOutage(time.Hour, mark))
			outer := newBatchScenario(t, pool.BatchConfig[string]{MaxSize: 2}, cfg, func(ctx context.Context, jobs []string) error { return inner.Do(ctx, jobs[0]) })
			outer.submitTogether("a", "b")
			outer.finishWithin(time.Minute)
			assert.Equal(t, []int{2}, outer.sizes())
			assert.EqualValues(t, 2, outer.Stats().Failed)
		})
	}
}
