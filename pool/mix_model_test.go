package pool_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/drip/drip/pool"
)

// A mixJob is a job, and what the test has seen become of it. When two merge, the
// older stands for both, and is their root.
type mixJob struct {
	id, priority, bytes int
	key                 *mixKey
	name                string // its ID, in a pool that coalesces
	costs, used         [mixMostQuotas]int
	rng                 mixDice
	ctx                 context.Context // of its Do; nil if it was submitted
	offered             time.Time

	answered          time.Time // when the call that offered it returned
	accepted, refused bool      // known only for a job that was submitted
	into              *mixJob
	members           []*mixJob // those that it stands for, itself included

	firstDue, due       time.Time // the earliest that it may start: at all, and next
	running, backingOff bool
	overtakenBy         *mixJob
	runs, counted       int
	last                error // from its handler
	succeeded, final    bool  // by its last attempt

	ends       int
	results    int  // that a stream has yielded for it
	exited     bool // a Goexit ended the loop that was submitting it
	handedBack bool
	toldAfter  int // how many attempts had started when its OnDone returned
}

// A mixKey is a key, or the whole of a pool that has none.
type mixKey struct {
	name        string
	plan        pool.Limit
	most, least *ideal // they differ since a key that was forgotten starts full

	paused       bool
	running      int // attempts
	held, active time.Time
	throttled    time.Time // when a handler last asked for a hold
	failures     int       // in a row, counting only those that are sure to count
	successes    int
	probed       time.Time
}

func (m *mix) key(name string) *mixKey {
	return m.keys[slices.IndexFunc(m.keys, func(k *mixKey) bool { return k.name == name })]
}

func (m *mix) newJob(d mixDice) *mixJob {
	j := &mixJob{id: len(m.jobs), priority: d.IntN(3), bytes: d.IntN(10), rng: d.fork(), offered: time.Now()}
	j.key = m.keys[min(d.IntN(len(m.keys)), d.IntN(len(m.keys)))]
	j.members, j.firstDue, j.due = []*mixJob{j}, j.offered, j.offered
	if m.cfg.Coalesce.ID != nil {
		j.name = []string{"", "x", "x", "y", "z"}[d.IntN(5)]
	}
	for q := range j.costs {
		j.costs[q], j.used[q] = d.IntN(mixDearest+1), d.IntN(mixDearest+3)-1
	}
	m.jobs = append(m.jobs, j)
	return j
}

func (j *mixJob) String() string { return fmt.Sprintf("%s%d%s", j.key.name, j.id, j.name) }

func (j *mixJob) root() *mixJob {
	for j.into != nil {
		j = j.into
	}
	return j
}

// submitted reports whether j, or a job that merged into it, came through Submit.
func (j *mixJob) submitted() bool {
	return slices.ContainsFunc(j.members, func(o *mixJob) bool { return o.ctx == nil })
}

// wanted reports whether anyone still wants j's result.
func (j *mixJob) wanted() bool {
	return slices.ContainsFunc(j.members, func(o *mixJob) bool { return o.ctx == nil || o.ctx.Err() == nil })
}

// live reports whether j is in the pool, or waits to be let in.
func (j *mixJob) live() bool {
	return j.running || j.into == nil && j.ends == 0 &&
		slices.ContainsFunc(j.members, func(o *mixJob) bool { return o.accepted || o.answered.IsZero() })
}

// waiting reports whether j is sure to be in the pool, and not running.
func (j *mixJob) waiting() bool { return j.live() && !j.running && (j.accepted || j.runs > 0) }

// opaque reports whether j can merge unseen, which it can if there is no Merge to call.
func (m *mix) opaque(j *mixJob) bool { return j.name != "" && m.cfg.Coalesce.Merge == nil }

// precedes reports whether j is sure to have fallen due before b.
func (j *mixJob) precedes(b *mixJob) bool {
	return j.key == b.key && (j.offered.Before(b.offered) && !j.firstDue.After(b.offered) ||
		j.accepted && mixLater(j.firstDue, j.answered).Before(b.firstDue))
}
