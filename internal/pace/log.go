package pace

import (
	"sort"
	"time"
)

// A Log is the [Ledger] of a sliding window: it remembers each charge for one span.
//
// Its counts are running totals. They may wrap around, so only their differences are used.
type Log struct {
	size         int64
	span         time.Duration
	taken, freed int64    // freed by age or by refund, oldest first
	charges      []charge // oldest first, none of them wholly freed
}

type charge struct {
	expires time.Duration
	taken   int64 // Log.taken, this charge included
}

// NewLog returns a log that allows size permits in any span.
func NewLog(size int64, span time.Duration) Log { return Log{size: size, span: span} }

// Burst returns the window's size.
func (l *Log) Burst() int64 { return l.size }

// Woke does nothing: a window that made up for lateness would not be strict.
func (l *Log) Woke(time.Duration, int64) {}

// Due returns the first instant at which n permits will be free.
func (l *Log) Due(n int64) time.Duration {
	rounds := max(n-1, 0) / l.size // whole windows that must pass first
	if rounds > int64(Never/l.span) {
		return Never
	}
	var due time.Duration
	if need := l.taken + n - rounds*l.size - l.size; need-l.freed > 0 {
		i := sort.Search(len(l.charges), func(i int) bool { return l.charges[i].taken-need >= 0 })
		due = l.charges[i].expires
	}
	return Add(due, time.Duration(rounds)*l.span)
}

// Take charges n permits, past the size if need be. A negative n gives them back.
func (l *Log) Take(now time.Duration, n int64) {
	l.expire(now)
	used := l.taken - l.freed
	if n <= 0 {
		l.freed -= max(n, -used)
		l.expire(now)
		return
	}
	l.taken += min(n, maxOwed-used+l.size)
	expires := Add(now, l.span)
	if last := len(l.charges) - 1; last >= 0 && l.charges[last].expires == expires {
		l.charges = l.charges[:last]
	}
	l.charges = append(l.charges, charge{expires, l.taken})
}

func (l *Log) expire(now time.Duration) {
	for len(l.charges) > 0 {
		oldest := l.charges[0]
		if oldest.taken-l.freed > 0 {
			if oldest.expires > now {
				return
			}
			l.freed = oldest.taken
		}
		l.charges = l.charges[1:]
	}
}
