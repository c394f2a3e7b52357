package pool

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/queue"
	"github.com/drip/drip/ticker"
)

const (
	// itemsInside is how many items go round. With two, the next is already inside
	// while a worker puts the last one back.
	itemsInside = 2

	// Handing over an item switches goroutines, which costs several times what a job
	// does. So at a high rate one item is worth as many permits as fall due in
	// itemSpan, which is far shorter than any timer can tell, up to maxPerItem.
	itemSpan   = 10 * time.Microsecond
	maxPerItem = 256
)

// leaky feeds a pool from a leaky bucket, whose items are permits and not the jobs
// themselves. The job is chosen when its permit comes out, so jobs can be reordered
// or withdrawn until then.
//
// It stands for one rate. Another rate gets a new leaky around the same bucket, so
// what is left of an item cannot be spent at a lower rate than it was earned at.
type leaky struct {
	bucket  *queue.LeakyBucket[struct{}]
	perItem int32
	left    atomic.Int32 // permits of the last item
}

func newLeaky(r ticker.Rate) (*leaky, error) {
	itemRate, perItem := inItems(r)
	// The spare slot is for an item that has left but is not yet counted out.
	bucket, err := queue.NewLeakyBucket[struct{}](itemRate, itemsInside+1)
	if err != nil {
		return nil, err
	}
	l := &leaky{bucket: bucket, perItem: perItem}
	for range itemsInside {
		l.put()
	}
	return l, nil
}

// inItems divides a rate of permits into a rate of items and the permits in each.
func inItems(r ticker.Rate) (itemRate ticker.Rate, perItem int32) {
	if r == ticker.Unlimited() {
		return r, maxPerItem
	}
	n, d := pace.Rate(r).Terms()
	each := time.Duration(min(r.PerSecond()*itemSpan.Seconds(), maxPerItem))
	if each < 2 || d > pace.Never/each {
		return r, 1
	}
	return ticker.Rate(pace.Per(n, d*each)), int32(each)
}

// at returns what takes over from l at a new rate.
func (l *leaky) at(r ticker.Rate) (*leaky, error) {
	itemRate, perItem := inItems(r)
	return &leaky{bucket: l.bucket, perItem: perItem}, l.bucket.SetRate(itemRate)
}

func (l *leaky) try() bool {
	if l.left.Load() > 0 {
		l.left.Add(-1)
		return true
	}
	return pace.Signalled(l.bucket.C()) && l.begin()
}

func (l *leaky) wait(ctx context.Context) bool {
	select {
	case <-l.bucket.C():
		return l.begin()
	case <-ctx.Done():
		return false
	}
}

// begin spends the first permit of an item that has come out, and sends the item round again.
func (l *leaky) begin() bool {
	l.left.Store(l.perItem - 1)
	return l.put()
}

// put adds an item. There is always room, so it fails only once the bucket has stopped.
func (l *leaky) put() bool { return l.bucket.TryPush(struct{}{}) == nil }
