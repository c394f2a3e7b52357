package harness

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
)

var errStore = errors.New("the store is broken")

// Each pool takes over the last one's store: as that left it, or as it was at some moment, like after a crash.
func TestDurablePoolsKeepTheirPromises(t *testing.T) {
	forEachSeed(t, func(s *story) {
		var last *run
		for range 3 {
			r := newRun(s)
			r.drawOptions(true)
			r.store = &store{run: r, dice: s.dice.fork(), slow: !s.dice.oneIn(3), flaky: s.dice.oneIn(2), records: map[int64]record{}}
			r.cfg.Store, r.restoring = r.store, true
			r.open()
			if last != nil {
				r.inherit(last)
			}
			r.await("Restore", func() {
				for r.pool.Restore(context.Background()) != nil {
					continue
				}
				r.locked(func() { r.restoring = false })
			})
			r.drive(10 + s.dice.IntN(50))
			r.finish()
			r.locked(r.store.audit)
			last = r
		}
	})
}

// A store is a pool.Store in memory. Its methods that the pool does not call may be called on nil.
type store struct {
	run         *run
	dice        dice
	slow, flaky bool

	records           map[int64]record
	atCrash           map[int64]record // as they were at some moment, if the next pool is to start from that
	acquired, writing bool
	behind            bool // the last write failed
}

type record struct {
	pool.Record
	task task
}

func (s *store) busy() bool { return s != nil && s.writing }

func (s *store) Acquire(_ context.Context, load func(pool.Record)) error {
	s.run.mu.Lock()
	defer s.run.mu.Unlock()
	s.run.expect(!s.acquired, "the store is acquired twice")
	for _, record := range s.records {
		load(record.Record)
	}
	if s.flaky && s.dice.oneIn(4) {
		return errStore
	}
	s.acquired = true
	return nil
}

func (s *store) Release() {
	s.run.locked(func() {
		s.run.expect(s.acquired && !s.writing, "the store is released when it may not be")
		s.acquired = false
	})
}

// Write is sometimes slow, and sometimes fails, before the changes are made or after.
func (s *store) Write(_ context.Context, changes []pool.Change) error {
	r := s.run
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expect(s.acquired && !s.writing, "the store is written when it may not be")
	if s.slow {
		d := s.dice.upTo(pick(s.dice, 2*ms, 100*ms))
		s.writing = true
		r.mu.Unlock()
		time.Sleep(d)
		r.mu.Lock()
		s.writing = false
	}
	if s.behind = s.flaky && s.dice.oneIn(map[bool]int{false: 10, true: 2}[s.behind]); !s.behind || s.dice.oneIn(3) {
		s.apply(changes)
	}
	if s.behind {
		r.note("the store fails")
		return errStore
	}
	return nil
}

func (s *store) apply(changes []pool.Change) {
	r, seen := s.run, map[int64]bool{}
	for _, c := range changes {
		r.note("store: op %d, record %d, %d attempts, due %v %s", c.Op, c.ID, c.Attempts, max(c.Due.Sub(r.began), 0), c.Job)
		r.expect(!seen[c.ID], "one write has record %d twice", c.ID)
		seen[c.ID] = true
		if delete(s.records, c.ID); c.Op == pool.OpPut {
			kept := record{Record: c.Record}
			r.expect(json.Unmarshal(c.Job, &kept.task) == nil, "record %d is not a job", c.ID)
			s.records[c.ID] = kept
		}
	}
	s.checkKept(r.jobs...)
	if s.dice.oneIn(60) {
		r.note("the next pool starts from here")
		s.atCrash = maps.Clone(s.records)
	}
}

// checkKept checks that a crash now would lose none of the jobs.
func (s *store) checkKept(jobs ...*job) {
	if s == nil {
		return
	}
	r, kept := s.run, map[int]bool{}
	for _, record := range s.records {
		kept[record.task.ID] = true
		for _, id := range record.task.Merged {
			kept[id] = true
		}
	}
	for _, j := range jobs {
		root := j.root()
		lateSuccess := r.now() >= r.cutOffAt && root.last.final && root.last.err == nil
		r.expect(!j.accepted || kept[j.ID] || root.reported || root.leaving || lateSuccess || r.opaque(j), "%v is not in the store", j)
	}
}

// audit checks that a pool which has finished has left nothing in the store that should not run again.
func (s *store) audit() {
	r := s.run
	r.expect(!s.acquired, "the store was not released")
	for _, record := range s.records {
		j := r.byID[record.task.ID]
		r.expect(s.behind || r.opaque(j) || j.into == nil && !j.ended && !j.refused && j.submitted(), "%v is still in the store", j)
	}
}

// inherit gives r the store of the last run, and tells the model of the jobs in it.
func (r *run) inherit(last *run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	records, clean := last.store.records, !last.store.behind
	if last.store.atCrash != nil {
		records, clean = last.store.atCrash, false
	}
	r.store.records, r.restored = records, len(records)
	for _, id := range slices.Sorted(maps.Keys(records)) {
		record := records[id]
		t := record.task
		require.NotContains(r.t, r.byID, t.ID, "a job is stored twice")
		was, j := last.byID[t.ID], r.add(t, r.dice)
		r.note("restore %v from record %d (clean: %v): %d attempts, due %v", j, id, clean, record.Attempts, max(record.Due.Sub(r.began), 0))
		j.arrival, j.answered, j.accepted, j.restored = was.arrival, true, true, true
		j.tries, j.most, j.born = record.Attempts, record.Attempts, record.Since.Sub(r.began)
		if j.latest = max(record.Due.Sub(r.began), j.born); j.latest > j.born {
			j.tries = max(j.tries, 1)
		}
		if j.earliest = 0; j.Name == "" {
			j.earliest = was.at
			r.expect(j.born >= max(was.at, was.offeredAt), "%v has aged in the store", j)
		}
		if clean && !r.opaque(j) {
			j.earliest, j.least = was.earliest, was.least
		}
	}
}
