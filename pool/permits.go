package pool

import (
	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/pace"
	"github.com/drip/drip/queue"
	"github.com/drip/drip/ticker"
)

// leakyTurns is how many turns go round a leaky bucket. With two, the next is
// already inside while a worker puts the last one back.
const leakyTurns = 2

// permits is the pool's own bucket: one receive from c starts one attempt.
//
// A leaky bucket carries turns and not the jobs themselves. The job is chosen
// when its turn comes out, so jobs can be reordered or withdrawn until then.
type permits struct {
	limit  Limit
	c      <-chan struct{} // nil without a limit
	leaky  *queue.LeakyBucket[struct{}]
	tokens *ticker.TokenBucket
}

func newPermits(l Limit) (p permits, err error) {
	p.limit = l
	switch l.kind {
	case leakyBucket:
		// The spare slot is for a turn that has left but is not yet counted out.
		if p.leaky, err = queue.NewLeakyBucket[struct{}](l.rate, leakyTurns+1); err == nil {
			p.c = p.leaky.C()
			for range leakyTurns {
				p.taken()
			}
		}
	case tokenBucket:
		if p.tokens, err = ticker.NewTokenBucket(l.rate, l.burst); err == nil {
			p.c = p.tokens.C()
		}
	}
	return p, err
}

// try takes a permit if one is on offer.
func (p *permits) try() bool {
	if p.c == nil {
		return true
	}
	if !pace.Signalled(p.c) {
		return false
	}
	p.taken()
	return true
}

// taken must follow each receive from c.
func (p *permits) taken() {
	if p.leaky != nil {
		_ = p.leaky.TryPush(struct{}{}) // there is room, and after stop no turn is needed
	}
}

// set changes the limit. It may replace c.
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
		p.tokens, p.c = resized, resized.C()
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
