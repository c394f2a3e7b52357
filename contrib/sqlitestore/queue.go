package sqlitestore

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"time"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// A Queue holds the jobs of one pool. Acquire, Write and Release are for the pool to
// call. [Queue.Failed] and [Queue.Forget] work with a pool or without one.
type Queue struct {
	db   *DB
	name string
}

var _ pool.Store = (*Queue)(nil)

// Queue returns the queue with this name, which may be any text. A new one is empty.
func (db *DB) Queue(name string) *Queue { return &Queue{db, name} }

const selectJobs = `SELECT id, since, due, attempts, CAST(job AS BLOB) FROM jobs WHERE queue = ? AND id >= ? ORDER BY id`

var (
	deleteJobs = newBulk(`DELETE FROM jobs WHERE queue = ?1 AND id IN (%s)`, `?`)
	putJobs    = newBulk(`INSERT OR REPLACE INTO jobs (queue, id, since, due, attempts, job) VALUES %s`, `(?1, ?, ?, ?, ?, ?)`)
)

// Acquire is as in [pool.Store]. If another pool has the queue, the error matches [ErrInUse].
func (q *Queue) Acquire(ctx context.Context, load func(pool.Record)) error {
	q.db.mu.Lock()
	taken := q.db.acquired[q.name] != nil
	if !taken {
		q.db.acquired[q.name] = q
	}
	q.db.mu.Unlock()
	if taken {
		return q.db.named(fmt.Errorf("queue %q is %w by another pool", q.name, ErrInUse))
	}
	err := q.load(ctx, load)
	if err != nil {
		q.Release()
	}
	return err
}

func (q *Queue) load(ctx context.Context, load func(pool.Record)) error {
	for from := int64(math.MinInt64); ; from++ {
		page, err := readPage(ctx, q.db, scanRecord, selectJobs, q.name, from)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, r := range page {
			load(r)
		}
		if from = page[len(page)-1].ID; from == math.MaxInt64 {
			return nil
		}
	}
}

func scanRecord(rows *sql.Rows) (r pool.Record, size int, err error) {
	var since, due, attempts int64
	err = rows.Scan(&r.ID, &since, &due, &attempts, &r.Job)
	r.Since, r.Due, r.Attempts = fromNanos(since), fromNanos(due), int(attempts)
	return r, len(r.Job), err
}

// Release is as in [pool.Store].
func (q *Queue) Release() {
	q.db.mu.Lock()
	defer q.db.mu.Unlock()
	if q.db.acquired[q.name] == q {
		delete(q.db.acquired, q.name)
	}
}

// Write is as in [pool.Store], and takes one sync. A time after the year 2262 is kept as 2262.
//
// Jobs can leave a full disk. For that, a call with no OpPut that does not fit as a
// whole makes its deletes first, in order, and they stand even if the rest then fails.
func (q *Queue) Write(ctx context.Context, changes []pool.Change) error {
	b, err := sortChanges(changes)
	if err != nil {
		return err
	}
	return q.db.use(ctx, func(c *conn) error {
		q.db.prune()
		defer c.shrink()
		commit := func() error { return c.transact(func() error { return b.apply(c, q.name) }) }
		err := commit()
		if !diskFull(err) || len(b.puts)+len(b.largePuts) > 0 {
			return err
		}
		if err := c.deleteRows(deleteJobs, q.name, b.deletes); err != nil {
			return err
		}
		b.deletes = nil
		c.shrink()
		return commit()
	})
}

// A batch is the changes of one Write, by kind. No ID comes twice, so their order does not matter.
type batch struct {
	deletes                []int64
	fails, puts, largePuts []*pool.Change
}

func sortChanges(changes []pool.Change) (b batch, err error) {
	for i := range changes {
		switch ch := &changes[i]; {
		case ch.Op == pool.OpDelete:
			b.deletes = append(b.deletes, ch.ID)
		case ch.Op == pool.OpFail:
			b.fails = append(b.fails, ch)
		case ch.Op == pool.OpPut && len(ch.Job) > largeRow:
			b.largePuts = append(b.largePuts, ch)
		case ch.Op == pool.OpPut:
			b.puts = append(b.puts, ch)
		default:
			return b, fmt.Errorf("%w Op: got %d, want OpPut, OpDelete or OpFail", ticker.ErrInvalid, ch.Op)
		}
	}
	return b, nil
}

// apply starts with the deletes, so that the rest can use their pages.
func (b *batch) apply(c *conn, queue string) error {
	if err := runBulk(c, deleteJobs, queue, b.deletes, appendID); err != nil {
		return err
	}
	now := toNanos(time.Now())
	for _, ch := range b.fails {
		if err := c.exec(deleteJobs.one, queue, ch.ID); err != nil {
			return err
		}
		if err := c.exec(insertFailed, queue, now, ch.Err, string(ch.Job)); err != nil {
			return err
		}
	}
	for _, ch := range b.largePuts {
		if err := c.exec(putJobs.one, appendRecord([]any{queue}, ch)...); err != nil {
			return err
		}
	}
	return runBulk(c, putJobs, queue, b.puts, appendRecord)
}

func appendRecord(args []any, ch *pool.Change) []any {
	return append(args, ch.ID, toNanos(ch.Since), toNanos(ch.Due), int64(ch.Attempts), string(ch.Job))
}
