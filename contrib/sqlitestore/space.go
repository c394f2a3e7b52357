package sqlitestore

import (
	"errors"
	"fmt"
	"os"

	sqlite3 "modernc.org/sqlite/lib"
)

// Jobs must be able to leave a full disk, or it would stay full.
//
// SQLite appends each commit, even a delete, to its write-ahead log. It starts the log
// again only after a checkpoint has copied all of it into the database. Left alone, it
// fills the disk with a log that the database has no room for, and then can do nothing.
// So space is taken ahead of need, by appending zeros, which SQLite ignores:
//
//   - The log is kept at logSize or more.
//   - The database is as long as a transaction needs before that commits.
//
// A checkpoint then needs no new space, and nor does a delete that fits in the log.
// That does not hold on a copy-on-write file system, where every write needs some.

const (
	logSize = 5 << 20 // SQLite checkpoints at about 4 MiB

	// Free pages are kept for new jobs, up to a quarter of the file or sparePages,
	// whichever is more. The rest go back to the file system, vacuumPages at a time.
	sparePages, vacuumPages = 512, 256
)

var errCannotGrow = errors.New("the file cannot grow")

// diskFull reports whether err may be for lack of space. SQLite gives a user's quota
// and a limit on a file's size as a failed write.
func diskFull(err error) bool {
	return errors.Is(err, errCannotGrow) || code(err) == sqlite3.SQLITE_FULL || code(err) == sqlite3.SQLITE_IOERR
}

// reserve takes the space that the open transaction will need in the database.
func (c *conn) reserve() error {
	pages, err := c.number(`PRAGMA page_count`)
	if err != nil {
		return err
	}
	info, err := c.file.Stat()
	if err != nil || info.Size() >= pages*pageSize {
		return err
	}
	if err = c.reserveLog(); err == nil {
		err = extend(c.file, pages*pageSize)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errCannotGrow, err)
	}
	return nil
}

func (c *conn) reserveLog() error {
	log, err := os.OpenFile(c.file.Name()+"-wal", os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	return errors.Join(extend(log, logSize), log.Close())
}

var zeros [64 << 10]byte

// extend makes f at least size bytes long. f is open for appending, so this cannot
// overwrite anything. Truncate would leave a hole, which takes no space.
func extend(f *os.File, size int64) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	for short := size - info.Size(); short > 0 && err == nil; short -= int64(len(zeros)) {
		_, err = f.Write(zeros[:min(short, int64(len(zeros)))])
	}
	return err
}

// deleteRows deletes the queue's rows that have these IDs. That is one transaction,
// unless the disk is too full to log it as one.
func (c *conn) deleteRows(statement bulk, queue string, ids []int64) error {
	err := c.transact(func() error { return runBulk(c, statement, queue, ids, appendID) })
	if half := len(ids) / 2; diskFull(err) && half > 0 {
		if err = c.deleteRows(statement, queue, ids[:half]); err == nil {
			err = c.deleteRows(statement, queue, ids[half:])
		}
	}
	return err
}

// shrink gives surplus free pages back. If it fails, the next call tries again.
func (c *conn) shrink() {
	vacuum := func() error { return c.exec(fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, vacuumPages)) }
	shrunk := false
	for free := c.surplus(); free > 0 && c.transact(vacuum) == nil; {
		before := free
		if free, shrunk = c.surplus(), true; free >= before {
			break // someone has turned auto-vacuum off
		}
	}
	if shrunk {
		c.checkpoint() // which is when the file gets shorter
	}
}

// surplus returns how many more pages are free than are worth keeping.
func (c *conn) surplus() int64 {
	free, err := c.number(`PRAGMA freelist_count`)
	if err != nil || free <= sparePages {
		return 0
	}
	pages, err := c.number(`PRAGMA page_count`)
	if err != nil {
		return 0
	}
	return free - max(sparePages, pages/4)
}

// checkpoint copies the log into the database, as far as readers allow. If it fails, the log still has everything.
func (c *conn) checkpoint() { _ = c.exec(`PRAGMA wal_checkpoint(PASSIVE)`) }
