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
	// turnsInside is how many turns go round. With two, the next is already inside
	// while a worker puts the last one back.
	turnsInside = 2

	// Handing over a turn switches goroutines, which costs several times what a job
	// does. So at a high rate one turn starts as many attempts as fall due in
	// turnSpan, which is far shorter than any timer can tell, up to maxPerTurn.
	turnSpan   = 10 * time.Microsecond
	maxPerTurn = 256
)

// turns feeds a pool from a leaky bucket, which carries turns and not the jobs
// themselves. The job is chosen when its turn comes out, so jobs can be reordered
// or withdrawn until then.
//
// It stands for one rate. Another rate gets new turns around the same bucket, so
// what is left of a turn cannot be spent at a lower rate than it was earned at.
type turns struct {
	bucket  *queue.LeakyBucket[struct{}]
	perTurn int32
	left    atomic.Int32 // attempts that the last turn can still start
}

func newTurns(r ticker.Rate) (*turns, error) {
	turnRate, perTurn := inTurns(r)
	// The spare slot is for a turn that has left but is not yet counted out.
	bucket, err := queue.NewLeakyBucket[struct{}](turnRate, turnsInside+1)
	if err != nil {
		return nil, err
	}
	t := &turns{bucket: bucket, perTurn: perTurn}
	for range turnsInside {
		t.put()
	}
	return t, nil
}

// inTurns divides a rate of attempts into a rate of turns and the attempts in each.
func inTurns(r ticker.Rate) (turnRate ticker.Rate, perTurn int32) {
	if r == ticker.Unlimited() {
		return r, maxPerTurn
	}
	n, d := pace.Rate(r).Terms()
	each := time.Duration(min(r.PerSecond()*turnSpan.Seconds(), maxPerTurn))
	if each < 2 || d > pace.Never/each {
		return r, 1
	}
	return ticker.Rate(pace.Per(n, d*each)), int32(each)
}

// at returns the turns that take over from t at a new rate.
func (t *turns) at(r ticker.Rate) (*turns, error) {
	turnRate, perTurn := inTurns(r)
	return &turns{bucket: t.bucket, perTurn: perTurn}, t.bucket.SetRate(turnRate)
}

func (t *turns) try() bool {
	if t.left.Load() > 0 {
		t.left.Add(-1)
		return true
	}
	return pace.Signalled(t.bucket.C()) && t.begin()
}

func (t *turns) wait(ctx context.Context) bool {
	select {
	case <-t.bucket.C():
		return t.begin()
	case <-ctx.Done():
		return false
	}
}

// begin spends the first attempt of a turn that has come out, and sends the turn round again.
func (t *turns) begin() bool {
	t.left.Store(t.perTurn - 1)
	return t.put()
}

// put adds a turn. There is always room, so it fails only once the bucket has stopped.
func (t *turns) put() bool { return t.bucket.TryPush(struct{}{}) == nil }
