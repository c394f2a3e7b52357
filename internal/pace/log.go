package pace

import (
	"math/bits"
	"sort"
	"time"
)

// A Log is the [Ledger] of a sliding window: it remembers each charge for one span.
//
// Any charge may be corrected, so the running totals are kept as a Fenwick tree,
// in which both a correction and a search take logarithmic time.
type Log struct {
	size    int64
	span    time.Duration
	charges []charge // oldest first, and no two expire together
	expired int      // how many of them have left the window
	freed   int64    // the permits in those
	used    int64    // the permits in the rest
}

type charge struct {
	expires time.Duration
	n       int64
	sum     int64 // of n, over the run of charges that ends with this one
}

// run returns how many charges the sum at index i covers.
func run(i int) int { return (i + 1) & -(i + 1) }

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
	if need := l.used + n - rounds*l.size - l.size; need > 0 {
		due = l.charges[l.holding(need)].expires
	}
	return Add(due, time.Duration(rounds)*l.span)
}

// Take charges n permits, past the size if need be. A negative n gives them back, oldest first.
func (l *Log) Take(now time.Duration, n int64) {
	l.Open(now)
	if n > 0 {
		l.add(len(l.charges)-1, n)
	}
	for n < 0 && l.used > 0 {
		n -= l.add(l.holding(1), n)
	}
}

// Open makes sure that there is a charge for this instant, if only of nothing,
// and returns when it expires.
func (l *Log) Open(now time.Duration) (expires time.Duration) {
	l.expire(now)
	expires = Add(now, l.span)
	if last := len(l.charges) - 1; last < 0 || l.charges[last].expires != expires {
		l.append(charge{expires: expires})
	}
	return expires
}

// Settle adds extra permits, or takes -extra away, from the charge that Open said
// would expire at the given instant.
func (l *Log) Settle(now, expires time.Duration, extra int64) {
	if l.expire(now); expires > now {
		l.add(sort.Search(len(l.charges), func(i int) bool { return l.charges[i].expires >= expires }), extra)
	}
}

// add changes charge i by n, or by as much of n as keeps it in range.
func (l *Log) add(i int, n int64) (added int64) {
	n = min(max(n, -l.charges[i].n), maxOwed+l.size-l.used)
	l.charges[i].n += n
	l.used += n
	for ; i < len(l.charges); i += run(i) {
		l.charges[i].sum += n
	}
	return n
}

// holding returns the index of the charge that holds the nth oldest permit in use.
func (l *Log) holding(n int64) (i int) {
	n += l.freed
	for step := 1 << bits.Len(uint(len(l.charges))) / 2; step > 0; step /= 2 {
		if i+step <= len(l.charges) && l.charges[i+step-1].sum < n {
			i += step
			n -= l.charges[i-1].sum
		}
	}
	return i
}

func (l *Log) append(c charge) {
	i := len(l.charges)
	c.sum = c.n
	for j := i - 1; j > i-run(i); j -= run(j) {
		c.sum += l.charges[j].sum
	}
	l.charges = append(l.charges, c)
}

// expire frees the charges whose span has passed. It drops them once they are
// half of the log, or before their sum could overflow.
func (l *Log) expire(now time.Duration) {
	for ; l.expired < len(l.charges) && l.charges[l.expired].expires <= now; l.expired++ {
		l.freed += l.charges[l.expired].n
		l.used -= l.charges[l.expired].n
	}
	if l.expired <= len(l.charges)/2 && l.freed < maxOwed {
		return
	}
	live := l.charges[l.expired:]
	l.charges, l.expired, l.freed = l.charges[:0], 0, 0
	if cap(l.charges) > 8*len(live)+64 {
		l.charges = nil
	}
	for _, c := range live {
		l.append(c)
	}
}
