// Package progress keeps a status line at the foot of a terminal, for the examples.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	width     = 24
	eraseLine = "\r\x1b[K"
)

// A Bar counts items done. It is safe for concurrent use.
type Bar struct {
	mu          sync.Mutex
	terminal    io.Writer
	start       time.Time
	done, total int
	share       func() float64
}

// New returns a bar on standard error, which shows only if that is a terminal.
// share says how much of the work is done, from 0 to 1; if nil, the count does.
func New(total int, share func() float64) *Bar {
	b := &Bar{terminal: io.Discard, start: time.Now(), total: total, share: share}
	if info, err := os.Stderr.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		b.terminal = os.Stderr
	}
	return b
}

// Count counts one item that has nothing to report. The bar shows it when it is next drawn.
func (b *Bar) Count() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.done++
}

// Done counts one item, and calls report while the bar is out of its way.
func (b *Bar) Done(report func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.done++
	fmt.Fprint(b.terminal, eraseLine)
	report()
	b.draw()
}

// Show keeps the bar up to date between items. hide ends that, and erases it.
func (b *Bar) Show() (hide func()) {
	stop := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for tick := time.Tick(200 * time.Millisecond); ; {
			select {
			case <-tick:
				b.mu.Lock()
				b.draw()
				b.mu.Unlock()
			case <-stop:
				fmt.Fprint(b.terminal, eraseLine)
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stop)
		wg.Wait()
	})
}

func (b *Bar) draw() {
	share := float64(b.done) / float64(max(b.total, 1))
	if b.share != nil {
		share = min(b.share(), 1)
	}
	fmt.Fprintf(b.terminal, "%s[%-*s] %d/%d", eraseLine, width, strings.Repeat("=", int(share*width)), b.done, b.total)
	if share > 0 {
		left := time.Duration(float64(time.Since(b.start)) * (1 - share) / share)
		fmt.Fprintf(b.terminal, ", %v left", left.Round(time.Second))
	}
}
