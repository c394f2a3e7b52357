package sqlitestore

import (
	"math"
	"time"
)

// The stored form. A file is a SQLite database in WAL mode, with incremental
// auto-vacuum. Its application_id marks it as ours, and its user_version is its format.
//
// Every later release must open testdata/format1.db. A change that this release could
// misread needs a higher format, which this release refuses.
const (
	applicationID = 0x64726970 // "drip"
	format        = 1
	pageSize      = 4096
)

// schema is format 1. SQLite keeps the comments, so the shell's .schema shows them.
const schema = `
CREATE TABLE jobs (
	queue    TEXT    NOT NULL,
	id       INTEGER NOT NULL, -- the pool's, which it may use again once the job has gone
	since    INTEGER NOT NULL, -- when it first fell due, or will, in Unix nanoseconds
	due      INTEGER NOT NULL, -- when it may next run, likewise
	attempts INTEGER NOT NULL, -- those that have counted against it
	job      TEXT    NOT NULL, -- JSON
	UNIQUE (queue, id)
) STRICT;

CREATE TABLE failed (
	id    INTEGER PRIMARY KEY AUTOINCREMENT, -- never used again, and unrelated to jobs.id
	queue TEXT    NOT NULL,
	at    INTEGER NOT NULL, -- when it failed, in Unix nanoseconds
	error TEXT    NOT NULL,
	job   TEXT    NOT NULL  -- as it was stored, which need not be valid JSON
) STRICT;
CREATE INDEX failed_by_queue ON failed (queue);
CREATE INDEX failed_by_age ON failed (at);

CREATE TABLE calendars (
	name  TEXT    NOT NULL PRIMARY KEY,
	used  INTEGER NOT NULL, -- the permits taken in this period
	until INTEGER NOT NULL  -- the period's end, in Unix nanoseconds
) STRICT;
`

// toNanos gives the stored form of t. Times before 1678 or after 2262 do not fit, and
// become the least or the greatest number.
func toNanos(t time.Time) int64 {
	return int64(t.Sub(time.Unix(0, 0))) // Sub clamps, where UnixNano would wrap
}

// fromNanos undoes toNanos. The least number is the zero Time.
func fromNanos(n int64) time.Time {
	if n == math.MinInt64 {
		return time.Time{}
	}
	return time.Unix(0, n)
}
