package sqlitestore_test

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/sqlitestore"
	"github.com/drip/drip/pool"
)

func fail(id int64, job, err string) pool.Change {
	return pool.Change{Op: pool.OpFail, Record: pool.Record{ID: id, Job: []byte(job)}, Err: err}
}

func TestFailedJobsAreKeptAsTheyWereUnderIDsOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newPath(t))
		q, now := db.Queue("q"), time.Unix(time.Now().Unix(), 0)
		write(t, q, fail(7, `{"a":1}`, "'); DROP TABLE failed; --"))
		write(t, q, fail(7, "{not json\x00\xff", "a\x00b\xff\n"))
		require.NoError(t, db.Queue("other").Forget(t.Context(), 1, 2))
		assert.Equal(t, []sqlitestore.FailedJob{
			{ID: 1, Job: json.RawMessage(`{"a":1}`), Err: "'); DROP TABLE failed; --", At: now},
			{ID: 2, Job: json.RawMessage("{not json\x00\xff"), Err: "a\x00b\xff\n", At: now},
		}, failed(t, q))

		require.NoError(t, q.Forget(t.Context()))
		require.NoError(t, q.Forget(t.Context(), 2, 1, 99))
		write(t, q, pool.Change{Op: pool.OpFail})
		left := failed(t, q)
		require.Len(t, left, 1)
		assert.EqualValues(t, 3, left[0].ID)
	})
}

func TestALoopOverFailedJobsMayUseTheQueueAndEndsThoughTheyFailAgain(t *testing.T) {
	const jobs = 12
	q := open(t, newPath(t)).Queue("q")
	write(t, q, changes(pool.OpFail, 1, jobs, 200_000)...) // several pages
	var seen int64
	for job, err := range q.Failed(t.Context()) {
		require.NoError(t, err)
		seen++
		require.Equal(t, record(seen, 200_000).Job, []byte(job.Job))
		write(t, q, fail(1, "1", "again"))
		require.NoError(t, q.Forget(t.Context(), job.ID))
	}
	assert.EqualValues(t, jobs, seen)
	for job := range q.Failed(t.Context()) {
		assert.Equal(t, "again", job.Err)
		break
	}
}

func TestFailedJobsAreKeptForThirtyDays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		path := newPath(t)
		db := open(t, path)
		rows := func() (n int) {
			require.NoError(t, openSQL(t, path).QueryRow(`SELECT count(*) FROM failed`).Scan(&n))
			return n
		}
		write(t, db.Queue("q"), changes(pool.OpFail, 1, 10_001, 0)...)
		time.Sleep(day)
		write(t, db.Queue("q"), fail(1, "1", "later"))

		time.Sleep(29*day - time.Hour)
		write(t, db.Queue("other"))
		assert.Equal(t, 10_002, len(failed(t, db.Queue("q"))))
		time.Sleep(time.Hour)
		assert.Equal(t, 1, len(failed(t, db.Queue("q"))))

		write(t, db.Queue("other"))
		write(t, db.Queue("other"))
		assert.Equal(t, 1, rows(), "writes delete them")
		time.Sleep(day)
		reopen(t, db, path)
		assert.Zero(t, rows(), "so does Open")
	})
}
