package riverlimit

import (
	"context"
	"sync"
	"time"
)

// A limiter serves its line in order, but a job that is snoozed leaves the line. So cheap
// jobs can take each permit as it comes, and a costly job's never build up. A job that has
// lost out like that keeps its place for longer than MaxWait, which holds back the cheap
// ones in every process that shares the limiter.
const (
	longWaitAfter = 2 // times that it has been turned away
	maxLongWait   = 10 * time.Minute
)

// longWaits lets one job of each River queue wait long, so the queue's other workers stay free.
type longWaits struct {
	mu      sync.Mutex
	byQueue map[string]*longWait
}

type longWait struct {
	flow   *flow
	cost   int
	cancel context.CancelFunc
}

// wait is f.wait, unless another job of the queue is waiting long. Within a key the
// costlier job has the place, since it is the less likely to get through without it.
// The other gets context.DeadlineExceeded, like any job that is turned away.
func (l *longWaits) wait(ctx context.Context, queue string, f *flow, cost int, most time.Duration) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := &longWait{f, cost, cancel}
	if !l.enter(queue, w) {
		return context.DeadlineExceeded
	}
	defer l.leave(queue, w)
	err := f.wait(ctx, cost, most)
	if err != nil && ctx.Err() != nil {
		return context.DeadlineExceeded
	}
	return err
}

func (l *longWaits) enter(queue string, w *longWait) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if other := l.byQueue[queue]; other != nil {
		if other.flow != w.flow || other.cost >= w.cost {
			return false
		}
		other.cancel()
	}
	l.byQueue[queue] = w
	return true
}

func (l *longWaits) leave(queue string, w *longWait) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byQueue[queue] == w {
		delete(l.byQueue, queue)
	}
}
