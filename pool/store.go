package pool

import (
	"context"
	"time"
)

// A Store keeps the jobs of one pool on disk; see [Pool.Restore]. A Queue from the
// module contrib/sqlitestore is one. The pool makes one call at a time.
type Store interface {
	// Acquire reserves the store for one pool, until Release, and calls load for each
	// job that it holds, in any order. It fails if another pool has the store. If it
	// returns an error, it has reserved nothing. The records are the pool's to keep.
	Acquire(ctx context.Context, load func(Record)) error

	// Write makes all of the changes or none, and returns nil only when they would
	// survive a power cut. No ID comes twice in one call. A call that failed may be
	// made again, in whole or in part. So that jobs can leave a full disk, one with no
	// OpPut may make some of its changes and still fail.
	Write(ctx context.Context, changes []Change) error

	// Release lets another pool have the store.
	Release()
}

// A Record is a job as a [Store] keeps it.
type Record struct {
	ID       int64     // chosen by the pool, and unique among the jobs that the store holds
	Job      []byte    // JSON
	Since    time.Time // when it first fell due, or will, or last merged: its age and its place in line
	Due      time.Time // when it may next run; the zero Time for at once
	Attempts int       // those that have counted against it
}

// A Change is one write to a [Store].
type Change struct {
	Op Op
	Record
	Err string // why the job failed, for OpFail
}

// An Op says what a [Change] does.
type Op uint8

// The kinds of Change.
const (
	OpPut    Op = iota // keep the record, in place of any that has its ID
	OpDelete           // forget the record that has this ID, if there is one
	OpFail             // as OpDelete, for a job that has failed for good; a store may keep Job and Err apart
)
