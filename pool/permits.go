package pool

import (
	"context"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/queue"
	"github.com/drip/drip/ticker"
)

// leakyTurns is how many turns go round a leaky bucket. With two, the next is
// already inside while a worker puts the last one back.
const leakyTurns = 2

// permits is the pool's own bucket. Each permit starts one attempt.
//
// A leaky bucket carries turns and not the jobs themselves. The job is chosen
// when its turn comes out, so jobs can be reordered or withdrawn until then.
type permits struct {
	limit  Limit
	leaky  *queue.LeakyBucket[struct{}]
	tokens *ticker.TokenBucket
}

func newPermits(l Limit) (p permits, err error) {
	p.limit = l
	switch l.kind {
	case leakyBucket:
		// The spare slot is for a turn that has left but is not yet counted out.
		if p.leaky, err = queue.NewLeakyBucket[struct{}](l.rate, leakyTurns+1); err == nil {
			for range leakyTurns {
				p.putTurn()
			}
		}
	case tokenBucket:
		p.tokens, err = ticker.NewTokenBucket(l.rate, l.burst)
	}
	return p, err
}

// try takes a permit if one is on offer.
func (p *permits) try() bool {
	switch p.limit.kind {
	case leakyBucket:
		return pace.Signalled(p.leaky.C()) && p.putTurn()
	case tokenBucket:
		return p.tokens.Allow()
	}
	return true
}

// wait takes the next permit, unless ctx ends first or set replaces the bucket.
// It works on a copy, and so needs no lock.
func (p permits) wait(ctx context.Context) bool {
	if p.limit.kind == tokenBucket {
		return p.tokens.Wait(ctx) == nil
	}
	select {
	case <-p.leaky.C():
		return p.putTurn()
	case <-ctx.Done():
		return false
	}
}

// putTurn sends a turn round again. There is always room for it.
func (p *permits) putTurn() bool { return p.leaky.TryPush(struct{}{}) == nil }

// set changes the limit.
func (p *permits) set(l Limit) error {
	var err error
	switch {
	case p.limit.kind == noBucket:
		return invalid.Value("Limit", l.String(), "a pool made with a Limit; start from LeakyBucket(ticker.Unlimited())")
	case l.kind != p.limit.kind:
		return invalid.Value("Limit", l.String(), "the same kind of bucket as "+p.limit.String())
	case l.kind == leakyBucket:
		err = p.leaky.SetRate(l.rate)
	default:
		err = p.setTokens(l)
	}
	if err == nil {
		p.limit = l
	}
	return err
}

func (p *permits) setTokens(l Limit) error {
	if l.burst != p.limit.burst {
		resized, err := p.tokens.Resize(l.burst)
		if err != nil {
			return err
		}
		p.tokens = resized
	}
	return p.tokens.SetRate(l.rate)
}

func (p *permits) stop() {
	switch p.limit.kind {
	case leakyBucket:
		p.leaky.Stop()
	case tokenBucket:
		p.tokens.Stop()
	}
}
