package sqlitestore

import (
	"context"
	"database/sql"
	"encoding/json"
	"iter"
	"time"
)

const keepFailed = 30 * 24 * time.Hour

// A FailedJob is a job that has failed for good.
type FailedJob struct {
	ID  int64           // for [Queue.Forget]; no other failed job in the file ever has it
	Job json.RawMessage // as it was stored, even if it failed because it does not decode
	Err string
	At  time.Time
}

const (
	insertFailed = `INSERT INTO failed (queue, at, error, job) VALUES (?, ?, ?, ?)`
	selectFailed = `SELECT id, at, error, CAST(job AS BLOB) FROM failed INDEXED BY failed_by_queue
		WHERE queue = ? AND id > ? AND id <= ? AND at > ? ORDER BY id`
	pruneFailed = `DELETE FROM failed WHERE id IN (SELECT id FROM failed WHERE at <= ? LIMIT ?)`
)

var deleteFailed = newBulk(`DELETE FROM failed WHERE queue = ?1 AND id IN (%s)`, `?`)

// Failed yields the jobs that have failed for good in the last 30 days, oldest first.
// An error ends it. The loop may submit a job again, and [Queue.Forget] it: jobs that
// fail after the loop began are left out.
func (q *Queue) Failed(ctx context.Context) iter.Seq2[FailedJob, error] {
	return func(yield func(FailedJob, error) bool) {
		var after, last int64
		err := q.db.use(ctx, func(c *conn) (err error) {
			last, err = c.number(`SELECT coalesce(max(id), 0) FROM failed`)
			return err
		})
		for expired := toNanos(time.Now().Add(-keepFailed)); err == nil; {
			var page []FailedJob
			if page, err = readPage(ctx, q.db, scanFailed, selectFailed, q.name, after, last, expired); err == nil && len(page) == 0 {
				return
			}
			for _, job := range page {
				if !yield(job, nil) {
					return
				}
				after = job.ID
			}
		}
		yield(FailedJob{}, err)
	}
}

func scanFailed(rows *sql.Rows) (job FailedJob, size int, err error) {
	var at int64
	err = rows.Scan(&job.ID, &at, &job.Err, (*[]byte)(&job.Job))
	job.At = fromNanos(at)
	return job, len(job.Job) + len(job.Err), err
}

// Forget deletes failed jobs. It ignores an ID that is not among this queue's.
func (q *Queue) Forget(ctx context.Context, ids ...int64) error {
	return q.db.use(ctx, func(c *conn) error {
		defer c.shrink()
		return c.deleteRows(deleteFailed, q.name, ids)
	})
}

// prune deletes the failed jobs that have been kept long enough. It runs at Open and
// before a write, once a minute unless more are left, and with db.busy held.
func (db *DB) prune() {
	now := time.Now()
	if now.Before(db.nextPrune) {
		return
	}
	c := db.conn
	defer c.shrink()
	// A write is not held up by more than this many. Fewer may be all that a full disk can log.
	for most := int64(10_000); most > 0; most /= 10 {
		var pruned int64
		err := c.transact(func() (err error) {
			if err = c.exec(pruneFailed, toNanos(now.Add(-keepFailed)), most); err == nil {
				pruned, err = c.number(`SELECT changes()`)
			}
			return err
		})
		if err == nil && pruned == most {
			return
		} else if !diskFull(err) {
			break
		}
	}
	db.nextPrune = now.Add(time.Minute)
}
