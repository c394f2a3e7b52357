package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
)

var (
	errNotRestored = errors.New("drip: a pool with a Store takes no jobs until Restore has returned")
	errRestored    = errors.New("drip: Restore has been called already")
)

// Restore loads the jobs in the pool's Store, and starts the pool. Until it has returned nil,
// nothing runs and Submit is refused, which leaves time to pause keys. If it fails, it may be called again.
//
// Each job has its due time, its age, its count of attempts and its place in its key's
// order, and is taken in whatever Capacity is. One that no longer decodes, or that the
// pool's functions refuse, is logged and goes to the store's failed jobs.
func (p *Pool[T]) Restore(ctx context.Context) error {
	if err := p.beginRestore(); err != nil {
		return err
	}
	jl, acquired := p.journal, false
	defer func() {
		p.lock()
		defer p.unlock()
		p.background--
		jl.acquired, jl.loading, p.stalled = acquired, !acquired, !acquired
	}()
	var records []Record
	if err := jl.store.Acquire(ctx, func(r Record) { records = append(records, r) }); err != nil {
		return fmt.Errorf("drip: restoring jobs: %w", err)
	}
	acquired = true
	slices.SortFunc(records, func(a, b Record) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) })
	wall, now := time.Now(), p.clock.Now()
	for i, r := range records {
		records[i] = Record{}
		p.restore(r, pace.Add(now, r.Since.Sub(wall)), pace.Add(now, r.Due.Sub(wall)))
	}
	return nil
}

func (p *Pool[T]) beginRestore() error {
	p.lock()
	defer p.unlock()
	switch {
	case p.journal == nil:
		return invalid.Value("Store", "nil", "a store, since Restore was called")
	case p.phase != open:
		return ErrClosed
	case p.journal.acquired:
		return errRestored
	}
	p.journal.acquired = true
	p.background++
	return nil
}

// restore takes in one stored job, with its times on the pool's clock.
func (p *Pool[T]) restore(r Record, born, due time.Duration) {
	a := arrival[T]{submitted: true, record: &record{r.ID, r.Job}}
	a.terms.At = due
	var err error
	guard(func() {
		if a.value, err = p.cfg.codec.Decode(r.Job); err == nil {
			err = p.cfg.classify(&a)
		}
	}, func(crash *PanicError) { err = crash })

	p.lock()
	jl := p.journal
	jl.lastID = max(jl.lastID, r.ID)
	if err != nil {
		jl.end(a.record, err)
		p.unlock()
		logError("drip: a stored job cannot be restored", err)
		return
	}
	j := p.newJob(&a)
	p.jobs.Restore(&j.Job, born, r.Attempts)
	w := p.newWaiter(j)
	j.restored = true
	p.enqueue(j)
	p.unlock()
	if err := p.await(context.Background(), w, nil); err != nil {
		logError("drip: a stored job cannot be restored", err)
	}
}
