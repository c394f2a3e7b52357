package adapt

import (
	"math"
	"time"
)

const (
	leastCount = 24   // fewer attempts say too little about their own spread
	mostCount  = 1000 // however noisy they are
	precision  = 0.06 // the standard error at which a sample is good for any purpose
	confidence = 3    // standard errors that set a difference apart from noise

	instant = time.Millisecond // differences well under this are the scheduler's doing
)

// A sample sums up a run of attempts that were made under one limit.
type sample struct {
	count, served float64
	running       float64 // the sum of how many were running as each began
	logs, squares float64 // the sums of the logarithm of each latency, and of its square
}

func (s sample) with(running int, took time.Duration, served bool) sample {
	x := math.Log(float64(took + instant))
	s.count++
	s.running += float64(running)
	s.logs += x
	s.squares += x * x
	if served {
		s.served++
	}
	return s
}

// width returns how many attempts ran at once, on average.
func (s sample) width() float64 { return s.running / s.count }

// delay returns the logarithm of the typical time spent for each success. Averaging
// logarithms keeps a few very slow attempts from outweighing the rest.
func (s sample) delay() float64 {
	return s.logs/s.count + math.Log(s.count/max(s.served, 1))
}

// noise returns the standard error of delay.
func (s sample) noise() float64 {
	mean := s.logs / s.count
	ofLatency := max(s.squares/s.count-mean*mean, 0) / s.count
	ofTimeouts := 1/max(s.served, 1) - 1/s.count
	return math.Sqrt(ofLatency + ofTimeouts)
}

// swamped reports whether nearly every attempt timed out, which hides how long they take.
func (s sample) swamped() bool { return s.served < s.count/10 }

// usable reports whether s covers a whole round of attempts, the slow with the quick.
func (s sample) usable() bool { return s.count >= max(leastCount, s.width()) }

func (s sample) precise() bool { return s.noise() < precision || s.count >= mostCount }

func (s sample) surelyUnder(delay float64) bool { return s.delay()+confidence*s.noise() < delay }

func (s sample) surelyOver(delay float64) bool { return s.delay()-confidence*s.noise() > delay }

// near reports whether noise could account for the difference between s and delay.
func (s sample) near(delay float64) bool {
	return math.Abs(s.delay()-delay) < confidence*max(s.noise(), precision)
}
