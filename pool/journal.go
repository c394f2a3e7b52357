package pool

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/drip/drip/internal/pace"
)

const (
	// mostWriteBackoff keeps the wait for a failing store at 6.4 s or less.
	mostWriteBackoff = 7

	// lastWrites is how often a closed pool tries a failing store, before it gives up.
	lastWrites = 4
)

// A record is a job's place in the store.
type record struct {
	id  int64 // zero until it is to be written
	job []byte
}

func (r *record) json() []byte {
	if r == nil {
		return nil
	}
	return r.job
}

func (r *record) isStored() bool { return r != nil && r.id != 0 }

// A journal is the changes that a pool has yet to write to its Store. All that pile up during
// one write go in the next, so concurrent submitters share a sync. The pool's lock guards it.
// It may be nil where it is given a record, which is then nil too.
type journal struct {
	store    Store
	acquired bool
	loading  bool // until Restore has finished
	lastID   int64
	lastNow  time.Time

	pending  []change
	index    map[int64]int // of each record's change in pending
	writing  bool
	failures int           // in a row
	retryAt  time.Duration // unless a submitter is waiting
	awaited  bool          // one is
	lost     error         // why changes were given up on
}

// A change is a Change that is yet to be written.
type change struct {
	Change
	cause   error       // for Err, which is not to be asked under the lock
	written func(error) // told the result, if a submitter waits for it
}

func (jl *journal) add(c change) {
	jl.awaited = jl.awaited || c.written != nil
	if i, ok := jl.index[c.ID]; ok {
		jl.pending[i] = c
		return
	}
	if jl.index == nil {
		jl.index = map[int64]int{}
	}
	jl.index[c.ID], jl.pending = len(jl.pending), append(jl.pending, c)
}

func (jl *journal) delete(r *record) { jl.end(r, nil) }

// end takes out the record of a job that has ended with err.
func (jl *journal) end(r *record, err error) {
	switch {
	case !r.isStored():
	case err == nil:
		jl.add(change{Change: Change{Op: OpDelete, Record: Record{ID: r.id}}})
	default:
		jl.add(change{Change: Change{Op: OpFail, Record: Record{ID: r.id, Job: r.job}}, cause: err})
	}
}

// combine returns the record for two jobs that have merged, and deletes the other.
func (jl *journal) combine(a, b *record, job []byte) *record {
	if !a.isStored() {
		a, b = b, a
	}
	jl.delete(b)
	a.job = job
	return a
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

// store writes j, which has been admitted. Its submitter then enqueues it, or hears why it was refused.
func (p *Pool[T]) store(j *job[T]) {
	p.journal.lastID++
	j.record.id = p.journal.lastID
	p.put(j, func(err error) {
		if err == nil {
			j.waiter.answer <- errStored
		} else {
			p.turnAway(j, err) // which deletes it, in case the write was made after all
		}
	})
}

// update writes j again, if it is stored.
func (p *Pool[T]) update(j *job[T]) {
	if j.record.isStored() {
		p.put(j, nil)
	}
}

func (p *Pool[T]) put(j *job[T], written func(error)) {
	jl, r := p.journal, Record{ID: j.record.id, Job: j.record.job, Attempts: j.Attempts()}
	due := j.Due()
	if due == pace.Never && j.Born() != pace.Never { // it was handed back, and is due again at once
		due = p.jobs.Now()
	}
	r.Due = p.timeOf(due)
	r.Since = r.Due.Add(min(j.Born()-due, 0))
	if written != nil && due <= p.jobs.Now() { // even if the clock is set back, it comes after those before it
		if r.Since.Before(jl.lastNow) {
			r.Since = jl.lastNow
		}
		r.Due, jl.lastNow = r.Since, r.Since
	}
	jl.add(change{Change: Change{Op: OpPut, Record: r}, written: written})
}

// flush begins a write if one is wanted, and otherwise returns when one will be, or pace.Never.
func (p *Pool[T]) flush() time.Duration {
	jl := p.journal
	if jl == nil || jl.writing || len(jl.pending) == 0 {
		return pace.Never
	}
	if !jl.awaited && p.jobs.Now() < jl.retryAt {
		return jl.retryAt
	}
	changes := jl.pending
	jl.pending, jl.index, jl.writing, jl.awaited = nil, nil, true, false
	var err error
	p.spawn(func() {
		guard(func() { err = write(jl.store, changes) }, func(crash *PanicError) { err = crash })
	}, func() { p.written(changes, err) })
	return pace.Never
}

func write(s Store, changes []change) error {
	plain := make([]Change, len(changes))
	for i, c := range changes {
		if plain[i] = c.Change; c.cause != nil {
			guard(func() { plain[i].Err = c.cause.Error() }, func(crash *PanicError) { plain[i].Err = crash.Error() })
		}
	}
	if err := s.Write(context.Background(), plain); err != nil {
		return fmt.Errorf("drip: writing to the store: %w", err)
	}
	return nil
}

// written tells submitters how a write went. If it failed, the other changes are kept for the next.
func (p *Pool[T]) written(changes []change, err error) {
	jl := p.journal
	switch jl.writing = false; {
	case err == nil && jl.failures > 0:
		jl.failures, jl.retryAt = 0, 0
		p.later(&p.reports, func() { slog.Info("drip: the store works again") })
	case err != nil:
		if jl.failures++; jl.failures == 1 {
			p.later(&p.reports, func() { logError("drip: the store is failing, and new jobs are refused", err) })
		}
		jl.retryAt = p.jobs.Now() + pace.Backoff(min(jl.failures, mostWriteBackoff))
	}
	for _, c := range changes {
		if c.written != nil {
			c.written(err)
		} else if _, outdated := jl.index[c.ID]; err != nil && !outdated {
			jl.add(c)
		}
	}
	if err != nil && p.phase != open && p.jobs.Empty() && jl.failures >= lastWrites {
		jl.pending, jl.index, jl.lost = nil, nil, err
	}
}
