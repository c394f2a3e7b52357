package pool

import (
	"context"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/ticker"
)

// permits is the pool's own bucket. Each permit starts one attempt.
type permits struct {
	limit  Limit
	turns  *turns // of a leaky bucket
	tokens *ticker.TokenBucket
}

func newPermits(l Limit) (p permits, err error) {
	p.limit = l
	switch l.kind {
	case leakyBucket:
		p.turns, err = newTurns(l.rate)
	case tokenBucket:
		p.tokens, err = ticker.NewTokenBucket(l.rate, l.burst)
	}
	return p, err
}

// try takes a permit if one is on offer.
func (p *permits) try() bool {
	switch p.limit.kind {
	case leakyBucket:
		return p.turns.try()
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
	return p.turns.wait(ctx)
}

// set changes the limit.
func (p *permits) set(l Limit) error {
	var err error
	switch {
	case p.limit.kind == noBucket:
		return invalid.Value("Limit", l.String(), "a pool made with a Limit; start from LeakyBucket(ticker.Unlimited())")
	case l.kind != p.limit.kind:
		return invalid.Value("Limit", l.String(), "the same kind of bucket as "+p.limit.String())
	case l == p.limit: // new turns would lose what is left of the last one
	case l.kind == leakyBucket:
		p.turns, err = p.turns.at(l.rate)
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
		p.turns.bucket.Stop()
	case tokenBucket:
		p.tokens.Stop()
	}
}
