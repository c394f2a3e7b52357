package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"

	"modernc.org/sqlite"
)

// A conn is the one connection to a file. Its statements take no context, because
// database/sql replaces a connection whose statement was interrupted.
type conn struct {
	db         *sql.DB
	sql        *sql.Conn
	statements map[string]*sql.Stmt
	file       *os.File // the database, for reserve. It is closed last, since that drops SQLite's locks.
}

// openSQL returns a handle that syncs each commit. In WAL mode that takes
// synchronous=FULL, and on macOS fullfsync too. The timeout is for the sqlite3 shell's locks.
func openSQL(path, params string) (*sql.DB, error) {
	return sql.Open("sqlite", "file:"+url.PathEscape(path)+
		"?_pragma=busy_timeout(5000)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&"+params)
}

func connect(path string) (*conn, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	// With temp_store, nothing is written outside the file's own folder.
	db, err := openSQL(path, fmt.Sprintf("mode=rw&_pragma=journal_mode(WAL)&_pragma=journal_size_limit(%d)&_pragma=temp_store(MEMORY)", logSize))
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	c := &conn{db: db, file: file, statements: map[string]*sql.Stmt{}}
	if c.sql, err = db.Conn(context.Background()); err != nil {
		return nil, errors.Join(err, db.Close(), file.Close())
	}
	if _, err := c.number(`PRAGMA page_count`); err != nil { // the first read creates the log
		return nil, errors.Join(err, c.close())
	}
	_ = c.reserveLog() // on a disk that is nearly full, jobs can leave with less
	return c, nil
}

func (c *conn) close() error {
	for _, s := range c.statements {
		_ = s.Close() // it can only repeat the statement's last error
	}
	return errors.Join(c.sql.Close(), c.db.Close(), c.file.Close())
}

// transact commits what f does, or none of it. f may be called twice.
func (c *conn) transact(f func() error) error {
	err := c.try(f)
	if diskFull(err) { // once the log is in the database, its space can be used again
		c.checkpoint()
		err = c.try(f)
	}
	return err
}

func (c *conn) try(f func() error) error {
	if err := c.exec(`BEGIN IMMEDIATE`); err != nil {
		return err
	}
	err := f()
	if err == nil {
		err = c.reserve()
	}
	if err == nil {
		err = c.exec(`COMMIT`)
	}
	if err != nil {
		_ = c.exec(`ROLLBACK`) // which fails if SQLite has already rolled back
	}
	return err
}

func (c *conn) exec(query string, args ...any) error {
	s, err := c.prepare(query)
	if err == nil {
		_, err = s.Exec(args...)
	}
	return err
}

func (c *conn) query(query string, args ...any) (*sql.Rows, error) {
	s, err := c.prepare(query)
	if err != nil {
		return nil, err
	}
	return s.Query(args...)
}

// number returns the result of a query for one integer.
func (c *conn) number(query string) (n int64, err error) {
	s, err := c.prepare(query)
	if err == nil {
		err = s.QueryRow().Scan(&n)
	}
	return n, err
}

// prepare compiles each query once.
func (c *conn) prepare(query string) (*sql.Stmt, error) {
	if s := c.statements[query]; s != nil {
		return s, nil
	}
	s, err := c.sql.PrepareContext(context.Background(), query)
	if err == nil {
		c.statements[query] = s
	}
	return s, err
}

// code returns SQLite's primary result code for err, or 0.
func code(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}
