package pool

import (
	"slices"
	"time"

	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/internal/sched"
)

const (
	// linger is how long a change that nobody waits for is held back. One who submits job after
	// job then waits for one sync each, and not also for the one that deletes the last job.
	linger = 5 * time.Millisecond

	// mostWriteBackoff keeps the wait for a failing store at 6.4 s or less.
	mostWriteBackoff = 7
)

// A record is a job's place in the store.
type record struct {
	id    int64 // zero until it is being written
	job   []byte
	since time.Time // kept as it was first written, since it is the job's place in line
}

func (r *record) json() []byte {
	if r == nil {
		return nil
	}
	return r.job
}

func (r *record) isStored() bool { return r != nil && r.id != 0 }

// A journal is what a pool has yet to write to its Store. All that piles up during one write
// goes in the next, so concurrent submitters share a sync. The pool's lock guards it. It
// may be nil where it is given a record, which is then nil too.
type journal struct {
	store    Store
	acquired bool
	loading  bool // until Restore has finished

	// IDs up to lastID have been given to accepted jobs. Those above it, up to lastRefused, were
	// in a write that failed, and may have been made after all. They are used again or deleted.
	lastID, lastRefused int64
	lastSince           time.Time // of the newest job that was due when it came

	arrivals []*sched.Job    // new jobs, whose submitters wait
	changes  []change        // to jobs that are stored already
	index    map[int64]int   // of each record's change
	watchers []chan struct{} // closed when the changes have been tried
	writeAt  time.Duration   // when the changes go, even with no arrivals
	writing  bool

	failures  int           // in a row, of writes that had changes
	downUntil time.Duration // zero, or when a success will mean that the store works again
	lost      error         // why changes were given up on
}

// A change is a Change that is yet to be written.
type change struct {
	Change
	cause  error // for Err, which is not to be asked under the lock
	merged bool  // it deletes a duplicate, and so must not go without the merged job
}

// A write is what one call of the store is to do.
type write struct {
	arrivals []*sched.Job
	changes  []change
	watchers []chan struct{}
	refused  int64 // how many IDs to delete, after those of the arrivals
}

func (jl *journal) add(c change) {
	if i, ok := jl.index[c.ID]; ok {
		jl.changes[i] = c
		return
	}
	if jl.index == nil {
		jl.index = map[int64]int{}
	}
	jl.index[c.ID], jl.changes = len(jl.changes), append(jl.changes, c)
}

func (jl *journal) delete(r *record) { jl.end(r, nil) }

// end takes out the record of a job that has ended with err.
func (jl *journal) end(r *record, err error) {
	switch {
	case !r.isStored():
	case err == nil:
		jl.add(change{Change: deletion(r.id)})
	default:
		jl.add(change{Change: Change{Op: OpFail, Record: Record{ID: r.id, Job: r.job}}, cause: err})
	}
}

func deletion(id int64) Change { return Change{Op: OpDelete, Record: Record{ID: id}} }

// combine returns the record for two jobs that have merged, and deletes the other.
func (jl *journal) combine(a, b *record, job []byte) *record {
	if !a.isStored() {
		a, b = b, a
	}
	if b.isStored() {
		jl.add(change{Change: deletion(b.id), merged: true})
	}
	a.job, a.since = job, time.Time{} // its age starts again
	return a
}

// watch returns a channel that is closed when the changes so far have been tried, or nil if that is not worth a wait.
func (jl *journal) watch() chan struct{} {
	if jl == nil || len(jl.changes) == 0 || jl.failures > 0 {
		return nil
	}
	tried := make(chan struct{})
	jl.watchers = append(jl.watchers, tried)
	return tried
}

// hurry gives a failing store a fresh chance.
func (jl *journal) hurry() {
	if jl != nil {
		jl.failures = 0
	}
}

func (jl *journal) hasChanges() bool { return len(jl.changes) > 0 || jl.lastRefused > jl.lastID }

// nextWrite returns when a write is to begin, or pace.Never.
func (jl *journal) nextWrite(now time.Duration, closed bool) time.Duration {
	switch {
	case jl.writing:
		return pace.Never
	case len(jl.arrivals) > 0 || len(jl.watchers) > 0:
		return now
	case !jl.hasChanges():
		return pace.Never
	case closed && jl.failures == 0:
		return now
	case jl.writeAt == pace.Never:
		jl.writeAt = now + linger
	}
	return jl.writeAt
}

// begin takes what the next write is to do. That is everything, unless the store is failing.
// Then new jobs go apart from the changes, which back off. And the deletes go first, by
// themselves, since on a full disk they may be all that can succeed.
func (jl *journal) begin(now time.Duration) (w write) {
	failing := jl.failures > 0
	if !failing || now < jl.writeAt {
		w.arrivals, jl.arrivals = jl.arrivals, nil
	}
	if !failing || now >= jl.writeAt {
		w.changes, jl.changes, jl.writeAt = jl.changes, nil, pace.Never
		w.refused = max(jl.lastRefused-jl.lastID-int64(len(w.arrivals)), 0)
		clear(jl.index)
	}
	if failing && slices.ContainsFunc(w.changes, change.standsAlone) {
		jl.keep(slices.DeleteFunc(slices.Clone(w.changes), change.standsAlone))
		w.changes = slices.DeleteFunc(w.changes, func(c change) bool { return !c.standsAlone() })
	}
	w.watchers, jl.watchers, jl.writing = jl.watchers, nil, true
	return w
}

func (c change) standsAlone() bool { return c.Op == OpDelete && !c.merged }

// keep saves changes for a later write, unless newer ones have come.
func (jl *journal) keep(changes []change) {
	for _, c := range changes {
		if _, outdated := jl.index[c.ID]; !outdated {
			jl.add(c)
		}
	}
}

// finish takes in how w went.
func (jl *journal) finish(w *write, now time.Duration, ok bool) {
	jl.writing = false
	newest, hadChanges := jl.lastID+int64(len(w.arrivals)), len(w.changes) > 0 || w.refused > 0
	if ok {
		if jl.lastID = newest; hadChanges {
			jl.lastRefused, jl.failures = 0, 0
		}
	} else {
		jl.lastRefused = max(jl.lastRefused, newest)
		if jl.keep(w.changes); hadChanges {
			jl.failures++
			jl.writeAt = now + pace.Backoff(min(jl.failures, mostWriteBackoff))
		}
	}
	for _, tried := range w.watchers {
		close(tried)
	}
}

// giveUp forgets the changes. Their jobs run again after a restart.
func (jl *journal) giveUp(err error) {
	jl.changes, jl.index, jl.lastRefused, jl.lost = nil, nil, 0, err
}

func (jl *journal) failure() error {
	if jl == nil {
		return nil
	}
	return jl.lost
}

func (jl *journal) release() {
	if jl != nil && jl.acquired {
		jl.store.Release()
	}
}
