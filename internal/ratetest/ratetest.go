// Package ratetest records when things happen, and checks that against a limit.
// It shares no arithmetic with the code that it checks.
package ratetest

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
)

// Tolerance is the slack in drip's promise: at most burst + rate × (T + Tolerance) in any span T.
const Tolerance = 5 * time.Millisecond

// A Log collects instants, as spans since it was made, from any goroutine.
type Log struct {
	start time.Time
	mu    sync.Mutex
	times []time.Duration
}

// NewLog returns an empty log that starts now.
func NewLog() *Log { return &Log{start: time.Now()} }

// Now returns the time since the log was made.
func (l *Log) Now() time.Duration { return time.Since(l.start) }

// Add records the present instant.
func (l *Log) Add() {
	now := l.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.times = append(l.times, now)
}

// Times returns what has been recorded, in order.
func (l *Log) Times() []time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(slices.Values(l.times))
}

// Check returns an error if the sorted times break drip's promise in any span.
func Check(times []time.Duration, perSecond float64, burst int) error {
	if got, want := Burst(times, perSecond), float64(burst)+perSecond*Tolerance.Seconds(); got > want+1e-6 {
		return fmt.Errorf("%.2f more than the rate of %v/s in one span, where %.2f are allowed", got, perSecond, want)
	}
	return nil
}

// Burst returns the smallest burst with which a bucket at the given rate could
// have let the sorted times through: the most of count − rate × span over all spans.
func Burst(times []time.Duration, perSecond float64) float64 {
	var level, peak float64
	for i, t := range times {
		if i > 0 && t > times[i-1] {
			level = math.Max(0, level-perSecond*(t-times[i-1]).Seconds())
		}
		level++
		peak = math.Max(peak, level)
	}
	return peak
}

// Millis returns the given numbers of milliseconds.
func Millis(ms ...int) []time.Duration {
	times := make([]time.Duration, len(ms))
	for i, n := range ms {
		times[i] = time.Duration(n) * time.Millisecond
	}
	return times
}

// Stamps reads the RFC 3339 time that begins each line, which is how other
// processes report theirs, and returns them in order.
func Stamps(lines []string) ([]time.Duration, error) {
	times := make([]time.Duration, len(lines))
	for i, line := range lines {
		stamp, _, _ := strings.Cut(line, " ")
		at, err := time.Parse(time.RFC3339Nano, stamp)
		if err != nil {
			return nil, err
		}
		times[i] = time.Duration(at.UnixNano())
	}
	slices.Sort(times)
	return times, nil
}
