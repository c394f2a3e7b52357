package sqlitestore_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/sqlitestore"
	"github.com/drip/drip/pool"
)

// A worklog is a pool with one worker, and the jobs that it has run.
type worklog[T any] struct {
	*pool.Pool[T]
	t   *testing.T
	ran []T
}

// paused returns a pool on q that has yet to be restored.
func paused[T any](t *testing.T, q *sqlitestore.Queue) *worklog[T] {
	w := &worklog[T]{t: t}
	var err error
	w.Pool, err = pool.New(func(_ context.Context, job T) error {
		w.ran = append(w.ran, job)
		return nil
	}, pool.Config[T]{Workers: 1, Store: q})
	require.NoError(t, err)
	w.Pause()
	t.Cleanup(w.stop)
	return w
}

func restored[T any](t *testing.T, q *sqlitestore.Queue) *worklog[T] {
	w := paused[T](t, q)
	require.NoError(t, w.Restore(t.Context()))
	return w
}

func (w *worklog[T]) stop() {
	_, err := w.Stop(context.Background())
	require.NoError(w.t, err)
}

// drain returns the jobs that ran, once all have.
func (w *worklog[T]) drain() []T {
	_, err := w.Shutdown(context.Background())
	require.NoError(w.t, err)
	return w.ran
}

func TestAfterAJobTypeChangesWhatDecodesRunsAndTheRestIsKeptAsItWas(t *testing.T) {
	type before struct {
		Size    int
		Dropped string
	}
	type after struct {
		Size  uint8
		Added bool
	}
	path := newPath(t)
	db := open(t, path)
	old := restored[before](t, db.Queue("q"))
	_, err := old.SubmitAll(t.Context(), []before{{1, "a"}, {1000, "b"}, {3, "c"}})
	require.NoError(t, err)
	old.stop()

	q := reopen(t, db, path).Queue("q")
	assert.Equal(t, []after{{Size: 1}, {Size: 3}}, restored[after](t, q).drain())
	assert.Empty(t, stored(t, q))
	jobs := failed(t, q)
	require.Len(t, jobs, 1)
	assert.JSONEq(t, `{"Size":1000,"Dropped":"b"}`, string(jobs[0].Job))
	assert.Regexp(t, `1000.*Size.*uint8`, jobs[0].Err)
}

func TestASecondPoolGetsAQueueOnlyWhenTheFirstHasEnded(t *testing.T) {
	db := open(t, newPath(t))
	first, second := restored[int](t, db.Queue("q")), paused[int](t, db.Queue("q"))
	require.NoError(t, first.Submit(t.Context(), 7))
	require.ErrorIs(t, second.Restore(t.Context()), sqlitestore.ErrInUse)
	assert.Empty(t, restored[int](t, db.Queue("other")).drain())
	first.stop()
	require.NoError(t, second.Restore(t.Context()))
	assert.Equal(t, []int{7}, second.drain())
}
