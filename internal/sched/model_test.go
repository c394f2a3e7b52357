package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/drip/drip/internal/pace"
)

// A model says what a Schedule should, with plain slices and linear scans.
type model struct {
	cfg          Config
	now, horizon time.Duration
	closed       bool
	jobs         []*modelJob // from Arrive to Free, in order of arrival
	keys         []*modelKey
	turns        int
}

type modelJob struct {
	Job *Job
	key *modelKey
	Terms

	state          state // ready stands for every way of waiting
	expires        time.Duration
	turn           int
	attempts, runs int
	backingOff     bool
}

func (j *modelJob) job() *Job { return j.Job }

type modelKey struct {
	name           string
	gap            time.Duration // between starts; zero for no limit
	held, nextTurn time.Duration
	paused, shut   bool
	running        int

	failures, closings       int
	open, probing, relapsing bool
	probeAt                  time.Duration
}

func (m *model) where(match func(*modelJob) bool) (jobs []*modelJob) {
	for _, j := range m.jobs {
		if match(j) {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// inState returns k's jobs that are in one of the states, or every key's if k is nil.
func (m *model) inState(k *modelKey, states ...state) []*modelJob {
	return m.where(func(j *modelJob) bool { return (k == nil || j.key == k) && slices.Contains(states, j.state) })
}

func (m *model) size(k *modelKey) int { return len(m.inState(k, ready, aside)) }

func (m *model) keyFull(k *modelKey) bool {
	return m.cfg.KeyCapacity > 0 && m.size(k) >= m.cfg.KeyCapacity
}

// twin returns the other job with j's ID that is in one of the states, or nil.
func (m *model) twin(j *modelJob, states ...state) *modelJob {
	for _, o := range m.inState(j.key, states...) {
		if o != j && j.ID != "" && o.ID == j.ID {
			return o
		}
	}
	return nil
}

// stateOf tells apart the ways in which j may be waiting.
func (m *model) stateOf(j *modelJob) state {
	switch {
	case j.state != ready:
		return j.state
	case j.At > m.now:
		return delayed
	case m.twin(j, running) != nil:
		return behind
	}
	return ready
}

// giveTurns numbers the jobs that have become ready.
func (m *model) giveTurns() {
	waiting := m.inState(nil, ready)
	slices.SortStableFunc(waiting, func(a, b *modelJob) int { return cmp.Compare(a.At, b.At) })
	for _, j := range waiting {
		j.backingOff = j.backingOff && j.At > m.now
		if j.turn == 0 && m.stateOf(j) == ready {
			m.turns++
			j.turn = m.turns
		}
	}
}

// queue returns k's ready jobs, in the order in which they would start.
func (m *model) queue(k *modelKey) []*modelJob {
	jobs := m.where(func(j *modelJob) bool { return j.key == k && m.stateOf(j) == ready })
	slices.SortFunc(jobs, func(a, b *modelJob) int {
		switch {
		case m.cfg.Ordered:
			return a.turn - b.turn
		case k.open:
			return cmp.Or(a.runs-b.runs, slices.Index(m.jobs, b)-slices.Index(m.jobs, a))
		}
		return cmp.Or(b.Priority-a.Priority, a.turn-b.turn)
	})
	return jobs
}

// batch returns the jobs of k's next attempt.
func (m *model) batch(k *modelKey) []*modelJob {
	jobs := m.queue(k)
	n := min(len(jobs), m.cfg.MaxSize)
	for n > 1 && (k.open || m.cfg.MaxBytes > 0 && bytesOf(jobs[:n]) > m.cfg.MaxBytes) {
		n--
	}
	return jobs[:n]
}

func bytesOf(jobs []*modelJob) (sum int) {
	for _, j := range jobs {
		sum += j.Bytes
	}
	return sum
}

// unhindered reports whether k has a job that its own limits and holds would let start.
func (m *model) unhindered(k *modelKey) bool {
	backingOff := slices.ContainsFunc(m.inState(k, ready), func(j *modelJob) bool { return j.backingOff })
	switch {
	case len(m.queue(k)) == 0, k.paused, k.probing:
	case m.now < max(k.held, k.nextTurn, k.probeAt):
	case m.cfg.KeyWorkers > 0 && k.running >= m.cfg.KeyWorkers:
	case m.cfg.Ordered && (backingOff || len(m.inState(k, running, ended)) > 0):
	default:
		return true
	}
	return false
}

// mayStart reports whether k lacks only quotas, a worker and the pool's permit.
func (m *model) mayStart(k *modelKey) bool {
	probes := 0
	for _, o := range m.keys {
		if o.probing {
			probes++
		}
	}
	return m.unhindered(k) && !m.gathers(k) && (!k.open || probes < max(m.cfg.Workers/2, 1))
}

func (m *model) gathers(k *modelKey) bool {
	jobs := m.queue(k)
	full := len(jobs) >= m.cfg.MaxSize || m.cfg.MaxBytes > 0 && bytesOf(jobs) >= m.cfg.MaxBytes
	overdue := slices.ContainsFunc(jobs, func(j *modelJob) bool { return j.At+m.cfg.MaxWait <= m.now })
	return !full && !overdue && !k.open && !m.closed && !m.keyFull(k) && m.size(nil) < m.cfg.Capacity
}

// doom returns why the schedule should have dropped j, or zero.
func (m *model) doom(j *modelJob) Reason {
	start := max(j.key.held, j.key.probeAt)
	if j.state == ready {
		start = max(start, j.At)
	}
	switch {
	case j.state != ready && j.state != blocked:
	case j.state == ready && j.expires <= m.now:
		return Expired
	case m.closed && (j.state == blocked || j.key.shut || start >= m.horizon):
		return Closed
	case j.Deadline != pace.Never && start > m.now && start >= j.Deadline:
		return TooLate
	}
	return 0
}

// victim returns the job that is shed to make room for j, or nil.
func (m *model) victim(j *modelJob) *modelJob {
	jobs := m.where(func(o *modelJob) bool {
		return o.state == ready && o.Priority <= j.Priority && (o.key == j.key || !m.keyFull(j.key))
	})
	if len(jobs) == 0 {
		return nil
	}
	return slices.MinFunc(jobs, func(a, b *modelJob) int { return cmp.Or(a.Priority-b.Priority, m.size(b.key)-m.size(a.key)) })
}

// judge tells k's breaker how an attempt went, given the breaker as it was when that began.
func (m *model) judge(k *modelKey, then modelKey, o Outcome) {
	switch probe := then.open; {
	case m.cfg.Failures == 0, k.open != probe, k.closings != then.closings:
	case o.Served:
		k.failures, k.open, k.probing, k.probeAt, k.relapsing = 0, false, false, 0, probe
		if probe {
			k.closings++
		}
	case probe:
		k.probing, k.probeAt = false, m.now+m.cfg.Cooldown
	case o.Failed:
		k.failures++
		if k.open = k.failures >= m.cfg.Failures; k.open && !k.relapsing {
			k.probeAt = m.now + m.cfg.Cooldown
		}
	}
}
