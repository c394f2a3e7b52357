package riverlimit

import (
	"sync"
	"time"

	"github.com/drip/drip/internal/pace"
)

// refusals is pace.Refusals, for River's workers to share.
type refusals struct {
	mu sync.Mutex
	of pace.Refusals
}

func (r *refusals) begin() (began int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.of.Begin()
}

func (r *refusals) refused(job, began int64) (hold time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.of.Refused(job, began, false)
}

func (r *refusals) served() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.of.Served()
}
