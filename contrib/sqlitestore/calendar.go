package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drip/drip/ticker"
)

// A Calendar is a [ticker.Calendar] whose count survives a restart. A permit is on disk
// before it is granted, so a crash can waste permits but never adds any. Callers that
// ask at once share a sync. While the file cannot be written, it grants nothing, and
// its errors match ticker.ErrUnavailable.
type Calendar struct {
	db    *DB
	name  string
	n     int
	quota *ticker.Calendar // decides who gets a permit, and when
	saved count            // what the file has; guarded by db.busy

	mu    sync.Mutex
	count count // what the file should have
}

var _ ticker.Charger = (*Calendar)(nil)

// A count is the permits used in the period that ends at until, in its stored form.
type count struct{ used, until int64 }

const (
	selectCount = `SELECT used, until FROM calendars WHERE name = ?`
	putCount    = `INSERT INTO calendars (name, used, until) VALUES (?, ?, ?) ON CONFLICT DO UPDATE
		SET used = excluded.used, until = excluded.until`
)

// Calendar returns the calendar with this name, which allows n from one reset to the
// next. What was used before a restart counts against it, even if n or reset has changed.
//
// Until Close, a name keeps its first n and reset. Asking again returns the same
// Calendar, or ticker.ErrInvalid for another n.
func (db *DB) Calendar(name string, n int, reset ticker.Reset) (*Calendar, error) {
	fresh, err := db.loadCalendar(name, n, reset)
	if err != nil {
		return nil, err
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.calendars[name] == nil {
		db.calendars[name] = fresh
	}
	c := db.calendars[name]
	if c.n != n {
		return nil, fmt.Errorf("%w size of calendar %q: got %d, want the %d that it is open with", ticker.ErrInvalid, name, n, c.n)
	}
	return c, nil
}

func (db *DB) loadCalendar(name string, n int, reset ticker.Reset) (*Calendar, error) {
	quota, err := ticker.NewCalendar(n, reset)
	if err != nil {
		return nil, err
	}
	rows, err := readPage(context.Background(), db, scanCount, selectCount, name)
	if err != nil {
		return nil, err
	}
	c := &Calendar{db: db, name: name, n: n, quota: quota}
	if len(rows) == 0 {
		return c, nil
	}
	c.saved, c.count = rows[0], rows[0]
	return c, c.resume(reset)
}

func scanCount(rows *sql.Rows) (c count, size int, err error) {
	err = rows.Scan(&c.used, &c.until)
	return c, 0, err
}

// resume carries on with the stored period, unless it is over. It ends when it was going
// to, or sooner if reset now says so.
func (c *Calendar) resume(reset ticker.Reset) (err error) {
	until := fromNanos(c.saved.until)
	c.quota, err = ticker.NewCalendar(c.n, func(after time.Time) time.Time {
		next := reset(after)
		if after.Before(until) && until.Before(next) {
			return until
		}
		return next
	})
	if err != nil {
		return err
	}
	settle, expires, err := c.quota.ChargeUntil(context.Background(), 0)
	if err == nil && !expires.After(until) {
		settle(int(min(c.saved.used, math.MaxInt)))
		c.count.until = toNanos(expires)
		c.saved = c.count // as good as saved, since loading the row again gives the same
	}
	return err
}

// Remaining is as [ticker.Calendar.Remaining].
func (c *Calendar) Remaining() (n int, full time.Duration) { return c.quota.Remaining() }

// WaitN is as [ticker.Calendar.WaitN].
func (c *Calendar) WaitN(ctx context.Context, n int) error {
	_, _, err := c.ChargeUntil(ctx, n)
	return err
}

// Charge is as in [ticker.Charger]. If settle cannot write its correction, the next
// charge does, or Close.
func (c *Calendar) Charge(ctx context.Context, n int) (settle func(used int), err error) {
	settle, _, err = c.ChargeUntil(ctx, n)
	return settle, err
}

// ChargeUntil is as [ticker.Calendar.ChargeUntil].
func (c *Calendar) ChargeUntil(ctx context.Context, n int) (settle func(used int), expires time.Time, err error) {
	for {
		settleQuota, expires, err := c.quota.ChargeUntil(ctx, n)
		if err != nil {
			return nil, time.Time{}, err
		}
		correct := func(used int) {
			c.add(int64(used-n), expires)
			settleQuota(used)
		}
		c.enter(expires)
		c.add(int64(n), expires)
		if err := c.db.use(ctx, c.save); err != nil {
			correct(0)
			if !errors.Is(err, ctx.Err()) {
				err = fmt.Errorf("%w: %w", ticker.ErrUnavailable, err)
			}
			return nil, time.Time{}, err
		}
		if !time.Now().Before(expires) {
			continue // the period ended during the write, and its permits with it
		}
		var settled atomic.Bool
		return func(used int) {
			if !settled.Swap(true) && used >= 0 && used != n {
				correct(used)
				_ = c.db.use(context.Background(), c.save)
			}
		}, expires, nil
	}
}

// enter moves the count on to the period that ends at expires, unless that is over.
func (c *Calendar) enter(expires time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if until := toNanos(expires); until > c.count.until {
		c.count = count{until: until}
	} else if time.Now().Before(expires) {
		c.count.until = until // earlier only if the clock was set back, which frees nothing
	}
}

// add counts permits, or takes them off, if expires is the end of the count's period.
func (c *Calendar) add(permits int64, expires time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if toNanos(expires) == c.count.until {
		c.count.used += min(permits, math.MaxInt64-c.count.used)
	}
}

// save writes the count, unless another caller's save already has.
func (c *Calendar) save(conn *conn) error {
	c.mu.Lock()
	now := c.count
	c.mu.Unlock()
	if now == c.saved {
		return nil
	}
	err := conn.transact(func() error { return conn.exec(putCount, c.name, now.used, now.until) })
	if err == nil {
		c.saved = now
	}
	return err
}

// saveCalendars writes the corrections that could not be written before. It runs with db.busy held.
func (db *DB) saveCalendars() (err error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, c := range db.calendars {
		err = errors.Join(err, c.save(db.conn))
	}
	return err
}
