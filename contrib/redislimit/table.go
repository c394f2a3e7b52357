package redislimit

import (
	"context"
	"sync"
	"time"
)

// cancelTimeout is how long a cancelled caller waits for its place to be given
// back, so that a program may end as soon as its waits have.
const cancelTimeout = 50 * time.Millisecond

// A table has a line for each key that is in use. An idle line removes itself.
type table struct {
	link  *link
	lines sync.Map // of *line, by key
}

// update makes a change to key's line, which goes by the given plan from then on.
func (t *table) update(key string, p plan, change func(l *line, now time.Time)) *line {
	for {
		l := t.line(key, p)
		if l.update(func(now time.Time) {
			l.retime = l.retime || l.plan != p
			l.plan, l.touched = p, now
			change(l, now)
		}) {
			return l
		}
	}
}

func (t *table) line(key string, p plan) *line {
	l, ok := t.lines.Load(key)
	if !ok {
		l, _ = t.lines.LoadOrStore(key, &line{
			link: t.link, key: key, plan: p,
			calls:  calls{caller: newName()},
			forget: func() { t.lines.Delete(key) },
		})
	}
	return l.(*line)
}

// wait takes permits from key, and returns the time from which a refund of them counts.
func (t *table) wait(ctx context.Context, key string, p plan, permits float64) (instant, error) {
	w := &waiter{ctx: ctx, permits: permits, deadline: deadlineOf(ctx), done: make(chan struct{})}
	l := t.update(key, p, func(l *line, now time.Time) { l.join(w, now) })
	select {
	case <-w.done:
		return w.takenAt, w.err
	case <-ctx.Done():
	}

	var givenBack chan struct{}
	err := ctx.Err()
	l.update(func(time.Time) {
		if w.element == nil {
			return // it was served first
		}
		if l.remove(w, err); l.waiters.Len() == 0 && err == context.Canceled {
			if l.quiet == nil {
				l.quiet = make(chan struct{})
			}
			givenBack = l.quiet
		}
	})
	if givenBack != nil {
		select {
		case <-givenBack:
		case <-time.After(cancelTimeout):
		}
	}
	return w.takenAt, w.err
}

// settle replaces an estimate that was taken at the given time. It returns once Redis has been told.
func (t *table) settle(key string, p plan, takenAt instant, estimate, used float64) {
	var sent *receipt
	t.update(key, p, func(l *line, _ time.Time) {
		l.demand.settled(estimate, used)
		switch {
		case used < estimate:
			l.next.refund(takenAt, estimate-used)
		case used > estimate:
			l.next.owed += used - estimate
		default:
			return
		}
		sent, l.retime = l.next.flush(), true
	})
	_ = sent.wait(context.Background()) // the line keeps a debt that could not be sent
}

// hold holds key for d: in this process at once, and then in Redis.
func (t *table) hold(ctx context.Context, key string, p plan, d time.Duration) error {
	var sent *receipt
	t.update(key, p, func(l *line, now time.Time) {
		l.hold(now.Add(d))
		sent = l.next.flush()
	})
	return sent.wait(ctx)
}

// heldUntil returns the end of the latest hold on key that this process knows of.
func (t *table) heldUntil(key string) time.Time {
	found, ok := t.lines.Load(key)
	if !ok {
		return time.Time{}
	}
	l := found.(*line)
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held
}

// send puts o in the next call on key, and waits for the outcome.
func (t *table) send(ctx context.Context, key string, p plan, o order) (wait time.Duration, ok bool, err error) {
	e := &try{ctx: ctx, order: o, done: make(chan struct{})}
	t.update(key, p, func(l *line, _ time.Time) { l.tries = append(l.tries, e) })
	select {
	case <-e.done:
		return e.wait, e.ok, e.err
	case <-ctx.Done():
		e.abandoned.Store(true)
		return 0, false, ctx.Err()
	}
}
