package pool_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

func TestCallReturnsWhatTheLastAttemptDid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var told []int
		f, err := pool.NewFunc(func(ctx context.Context, n int) (string, error) {
			if attempt := pool.AttemptNumber(ctx); attempt < n {
				return fmt.Sprint("failed ", attempt), errBroken
			}
			return fmt.Sprint("done ", n), nil
		}, pool.Config[int]{Workers: 1, MaxAttempts: 3, OnDone: func(n int, _ error) { told = append(told, n) }})
		require.NoError(t, err)

		out, err := f.Call(t.Context(), 2)
		require.NoError(t, err)
		assert.Equal(t, "done 2", out)
		out, err = f.Call(t.Context(), 9)
		require.ErrorIs(t, err, errBroken)
		assert.Equal(t, "failed 3", out)

		require.NoError(t, errors.Join(f.Do(t.Context(), 0), f.Submit(t.Context(), 1)))
		_, err = f.Shutdown(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []int{1}, told)
		_, err = f.Call(t.Context(), 1)
		assert.ErrorIs(t, err, pool.ErrClosed)
	})
}

func TestACallThatIsCancelledDoesNotRaceWithItsHandler(t *testing.T) {
	f, err := pool.NewFunc(func(ctx context.Context, cancel context.CancelFunc) ([]int, error) {
		cancel()
		return []int{1}, ctx.Err()
	}, pool.Config[context.CancelFunc]{Workers: 2})
	require.NoError(t, err)
	for range 500 {
		ctx, cancel := context.WithCancel(t.Context())
		out, err := f.Call(ctx, cancel)
		require.ErrorIs(t, err, context.Canceled)
		require.LessOrEqual(t, len(out), 1)
	}
	_, err = f.Shutdown(t.Context())
	assert.NoError(t, err)
}
