// Package sqlitestore keeps a pool's jobs in a SQLite file, so that they survive a
// deploy, a crash and a power cut. It needs no server and no cgo.
//
// [Open] the file, and give a [Queue] to each pool as its Config.Store. A [Calendar]
// keeps the count of a daily or monthly quota in the same file.
//
// One process has a file open at a time, and the file must be on a local disk. The
// sqlite3 shell can read it meanwhile:
//
//	sqlite3 -readonly jobs.db 'SELECT queue, count(*) FROM jobs GROUP BY queue'
//
// Beside jobs.db are jobs.db-lock, which is empty, and until [DB.Close] jobs.db-wal and
// jobs.db-shm. After a crash the latest jobs are in jobs.db-wal, so move or copy the
// files together. On Unix a new file and these three are private to their owner. On
// Windows they take their folder's permissions.
package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

// ErrInUse matches the error from [Open] for a file that is open already, in this
// process or another, and from Restore for a queue that another pool has.
var ErrInUse = errors.New("in use")

// A DB is an open file. It and its queues and calendars are safe for concurrent use.
type DB struct {
	path string
	lock *flock.Flock

	// busy is the lock on the fields below it. It is a channel so that a context can
	// end the wait for it.
	busy      chan struct{}
	conn      *conn // nil after Close
	nextPrune time.Time

	mu        sync.Mutex
	acquired  map[string]*Queue
	calendars map[string]*Calendar
}

// Open opens the file at path, and creates it if need be. Its folder must exist.
//
// It refuses a file that is in use, damaged, in a newer format or not a job store, and
// leaves it as it is. It reads the whole file to look for damage.
func Open(path string) (*DB, error) {
	db, err := open(path)
	if err != nil {
		return nil, fmt.Errorf("sqlitestore: opening %q: %w", path, err)
	}
	return db, nil
}

func open(name string) (*DB, error) {
	path, err := locate(name)
	if err != nil {
		return nil, err
	}
	lock, err := lockFile(path)
	if err != nil {
		return nil, err
	}
	c, err := openFile(path)
	if err != nil {
		_ = lock.Unlock()
		if errors.Is(err, errForeign) {
			removeLock(lock)
		}
		return nil, err
	}
	db := &DB{
		path: path, lock: lock, busy: make(chan struct{}, 1), conn: c,
		acquired: map[string]*Queue{}, calendars: map[string]*Calendar{},
	}
	db.prune()
	return db, nil
}

// Close closes the file, and lets another process open it. Shut the pools down first:
// whatever uses the file afterwards gets an error that matches fs.ErrClosed.
// A second Close does nothing.
func (db *DB) Close() error {
	db.busy <- struct{}{}
	defer func() { <-db.busy }()
	if db.conn == nil {
		return nil
	}
	err := errors.Join(db.saveCalendars(), db.conn.close(), db.lock.Unlock())
	db.conn = nil
	return db.named(err)
}

// use runs f, which has the connection to itself. ctx ends only the wait for that: a
// write that has begun is seen through, so its result is always known.
func (db *DB) use(ctx context.Context, f func(*conn) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case db.busy <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-db.busy }()
	if db.conn == nil {
		return db.named(fs.ErrClosed)
	}
	return db.named(f(db.conn))
}

func (db *DB) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqlitestore: %s: %w", db.path, err)
}

// A page of results ends when it reaches either of these.
const pageRows, pageBytes = 1000, 1 << 20

// readPage returns the first results of a query, or none if there are none. scan gives
// a row's value and its size. Long reads go page by page, so that the connection is
// free for others in between, and while the caller's code handles the results.
func readPage[T any](ctx context.Context, db *DB, scan func(*sql.Rows) (T, int, error), query string, args ...any) (page []T, err error) {
	err = db.use(ctx, func(c *conn) error {
		rows, err := c.query(query, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for bytes := 0; len(page) < pageRows && bytes < pageBytes && rows.Next(); {
			value, size, err := scan(rows)
			if err != nil {
				return err
			}
			page, bytes = append(page, value), bytes+size
		}
		return rows.Err()
	})
	return page, err
}
