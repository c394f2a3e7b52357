package sched

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/drip/drip/internal/keyed"
	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

// longHold is the longest hold that is not worth telling anyone of.
const longHold = time.Minute

// A Schedule holds one pool's jobs.
type Schedule struct {
	state
	flows      flows
	backlog    backlog
	admission  admission
	duplicates duplicates
	resources  resources
	lines      lines
	out        outbox

	flowGates, poolGates gates
	batchLine            *line // nil without MaxWait

	arrivals  int64
	wakes     order.Timers[*flow]     // when to place each flow again
	deadlines order.Timers[*Deadline] // of all flows, if they share a server
	nextAt    time.Duration           // when a gate of the pool will give Next another answer
	pollAt    time.Duration           // when Poll will have something to do
}

// New returns an empty schedule, at time zero.
func New(c Config) *Schedule {
	c.MaxSize = max(c.MaxSize, 1)
	s := &Schedule{nextAt: pace.Never, pollAt: pace.Never}
	s.state = state{Config: c, horizon: pace.Never, rate: pace.NewBucket(c.Rate, c.Burst)}
	s.flows.state, s.backlog.state, s.admission.state, s.lines.state = &s.state, &s.state, &s.state, &s.state
	s.flows.spare.Most, s.duplicates.spare.Most = 256, 2048
	s.resources = newResources(&s.state, &s.out)
	s.flowGates, s.poolGates = newGates(&c)
	s.batchLine = s.flowGates.line("batch")

	ls := &s.lines
	for _, g := range slices.Concat(s.flowGates, s.poolGates) {
		ls.named = append(ls.named, &g.line)
	}
	for _, r := range s.resources.all {
		ls.named = append(ls.named, &r.line)
	}
	ls.ready.resource, ls.probing.resource = -1, -1
	ls.workers, ls.rate, ls.breaker = s.poolGates.line("workers"), s.poolGates.line("rate"), s.flowGates.line("breaker")
	ls.blocker = ls.workers
	if !c.Keyed {
		s.flows.only = s.flows.open("", 0)
	}
	return s
}

// Time and events.

// Now returns the time last given to Advance.
func (s *Schedule) Now() time.Duration { return s.now }

// NextEvent returns when Advance, Poll or Next will next have something to do, or pace.Never.
func (s *Schedule) NextEvent() time.Duration {
	return min(s.wakes.Next(), s.backlog.dueFlows.Next(), s.backlog.timers.Next(), s.flows.keys.NextSweep(), s.nextAt, s.pollAt)
}

// Advance sets the time, and moves on whatever has fallen due.
func (s *Schedule) Advance(now time.Duration) {
	if now > s.now {
		s.lines.elapse(now - s.now)
		s.now = now
	}
	if s.NextEvent() > s.now {
		return
	}
	for b := &s.backlog; b.timers.Next() <= s.now; {
		if j := b.timers.First(); j.stage == blocked {
			s.unblock(j)
			s.Block(j)
		} else {
			s.drop(j, Expired, nil)
		}
	}
	for b := &s.backlog; b.dueFlows.Next() <= s.now; {
		j := b.dueFlows.First().delayed.First()
		b.unlist(j)
		b.list(j)
		s.place(j.flow)
	}
	for s.wakes.Next() <= s.now {
		s.place(s.wakes.First())
	}
	if s.nextAt <= s.now {
		s.nextAt = pace.Never
	}
	s.flows.keys.Sweep(s.now)
}

// Poll does what other verbs have made possible, and reports whether there is an event to
// take. It has to be called until it reports false, after any other verb.
func (s *Schedule) Poll() bool {
	if !s.out.isEmpty() {
		return true
	}
	s.pollAt = pace.Never
	if s.batchLine != nil && s.sendsBatchesAtOnce() {
		s.reopen(s.batchLine)
	}
	for _, r := range s.resources.all {
		if !r.PerKey && !r.isAtRest() {
			s.review(r)
		}
	}
	if s.admission.anyBlocked() {
		if j := s.nextToAdmit(); j != nil {
			s.admitBlocked(j)
		}
	}
	return !s.out.isEmpty()
}

// TakeEvent returns the oldest event, once Poll has found one.
func (s *Schedule) TakeEvent() Event { return s.out.take() }

// HasEvents reports whether Advance or Next has left anything for Poll.
func (s *Schedule) HasEvents() bool { return !s.out.isEmpty() }

// The way in.

// Arrive sets up j, which is inside owner. Admit, Block or Free comes next.
func (s *Schedule) Arrive(j *Job, owner Owner, t *Terms) {
	f := s.flows.open(t.Key, s.admission.admitted)
	f.refs++
	s.jobs++
	s.arrivals++
	j.owner, j.place.Value, j.flow, j.seq = owner, j, f, s.arrivals
	j.priority, j.due, j.later, j.fromProbe = t.Priority, t.At, t.At > s.now, t.FromProbe
	j.extra = s.Elastic && (j.later || t.FromHandler)
	j.resize(t.Size)
	if t.FromProbe {
		j.priority = math.MaxInt
	}
	if t.ID != "" {
		s.duplicates.identify(j, t.ID)
	}
	if t.Plan != (Plan{}) && s.flows.replan(f, t.Plan) {
		s.place(f)
	}
}

// Admit lets j in, if there is room or it needs none. Enqueue or Free then comes next.
func (s *Schedule) Admit(j *Job) bool {
	f := j.flow
	ok := j.willMerge() || s.admission.hasRoom(j) || f.firstBlocked() == nil && s.passesKeyGates(j, nil) && s.startsAtOnce(f)
	if ok {
		s.admit(j)
	}
	return ok
}

// ShedFor drops a job and admits j in its place. It reports false if j ranks below them all.
func (s *Schedule) ShedFor(j *Job) bool {
	victim := s.admission.victimFor(j)
	if victim != nil {
		s.drop(victim, Shed, nil)
		s.admit(j)
	}
	return victim != nil
}

// Restore admits j, which comes from a store, whether or not there is room. Jobs come oldest first.
func (s *Schedule) Restore(j *Job, born time.Duration, attempts int) {
	due := j.due
	s.admit(j)
	j.due, j.since, j.born, j.attempts = due, born, born, int32(min(attempts, math.MaxInt32))
	if due > born || attempts > 0 {
		j.history, j.backingOff = &history{runs: attempts, setbacks: attempts}, true
	}
	if s.Ordered && born <= s.now {
		s.backlog.position(j)
	}
}

// KeyFull reports whether j's key has no room for it.
func (s *Schedule) KeyFull(j *Job) bool { return s.isKeyFull(j.flow) }

// Block makes j, which Admit has refused, wait for room. An event ends the wait, or else Free does.
func (s *Schedule) Block(j *Job) {
	if j.later = j.due > s.now; j.later {
		s.backlog.timers.Set(&j.marked().timer, j.due)
	} else {
		j.extra = false
	}
	s.admission.block(j)
	s.place(j.flow)
}

func (s *Schedule) unblock(j *Job) {
	s.admission.unblock(j)
	if j.later {
		s.backlog.timers.Remove(&j.marks.timer)
	}
}

func (s *Schedule) admit(j *Job) {
	if !j.willMerge() {
		s.backlog.occupy(j)
		s.pending++
	}
	s.admission.admit(j)
	j.due = max(j.due, s.now)
	j.since, j.born = j.due, j.due
	if id := j.identity; id != nil {
		if id.admitted++; id.blocked.Len() > 0 { // those now need no room
			s.admitBlocked(id.blocked.First().Value)
		}
	}
}

func (s *Schedule) admitBlocked(j *Job) {
	s.out.post(Event{Kind: Admitted, Job: j})
	s.unblock(j)
	s.admit(j)
	s.place(j.flow)
}

// nextToAdmit returns a blocked job that there is room for, or that could start at once; or nil.
func (s *Schedule) nextToAdmit() *Job {
	a := &s.admission
	if j := a.next(); j != nil {
		return j
	}
	if first := a.startable.First(); first != nil && s.startsAtOnce(first.Value) {
		return first.Value.firstBlocked()
	}
	return nil
}

// passesKeyGates reports whether j, which is not yet admitted, would be its flow's next job
// and pass that flow's gates. If it has to wait for a time, wake is lowered to that.
func (s *Schedule) passesKeyGates(j *Job, wake *time.Duration) bool {
	if j.later || !s.admission.keyMayPassThrough(j.flow) || j.identity != nil && j.identity.running != nil {
		return false
	}
	l, until := s.flowGates.ask(&s.state, j.flow, nil)
	if wake != nil {
		*wake = min(*wake, until)
	}
	return l == nil
}

// startsAtOnce reports whether the pool would start a job of f now, were it let in without room.
func (s *Schedule) startsAtOnce(f *flow) bool {
	if !s.admission.mayPassThrough(f) || s.best() != nil {
		return false
	}
	l, until := s.poolGates.ask(&s.state, f, nil)
	if l == nil {
		if until = s.rate.Due(1); until <= s.now {
			return true
		}
	}
	s.pollAt = min(s.pollAt, until)
	return false
}

// Enqueue makes j, which has been admitted, wait. If it reports false, j is in line to merge
// instead, and an Enqueued or MergeTurn event will follow.
func (s *Schedule) Enqueue(j *Job) bool {
	if j.hasRoom {
		s.pending--
	}
	return s.enter(j)
}

func (s *Schedule) enter(j *Job) bool {
	id := j.identity
	if id == nil || id.waiting == nil && id.busy == nil {
		s.file(j)
		return true
	}
	s.backlog.vacate(j)
	j.stage = merging
	s.arrivals++
	id.arrivals.Set(&j.place, order.Key{Seq: s.arrivals})
	s.serveMerges(id)
	return false
}

// file puts j in its flow's backlog, unless it can be seen already that it will never start.
func (s *Schedule) file(j *Job) {
	if id := j.identity; id != nil {
		if id.waiting != j {
			s.arrived(j)
		}
		id.waiting = j
	}
	s.backlog.occupy(j)
	s.backlog.list(j)
	switch f := j.flow; {
	case s.closed && s.isPastHorizon(max(j.due, s.opensAt(f))):
		s.drop(j, HandedBack, nil)
	case s.MaxAge > 0 && pace.Add(j.born, s.MaxAge) <= s.now:
		s.drop(j, Expired, nil)
	case f.line != &s.lines.ready || f.ready.First() == &j.place || f.room.isInUse() || s.MaxSize > 1 || s.Failures > 0:
		s.place(f) // otherwise j is behind a job that has passed the gates, and changes nothing yet
	}
}

// arrived records that j, which has an ID, is no longer on its way in or back.
func (s *Schedule) arrived(j *Job) {
	if j.identity.admitted--; j.identity.running == j {
		s.releaseID(j)
	}
}

// releaseID lets the duplicate that has been waiting behind j go.
func (s *Schedule) releaseID(j *Job) {
	j.identity.running = nil
	if next := j.identity.waiting; next != nil && next.stage == behind {
		s.backlog.unlist(next)
		s.backlog.list(next)
		s.place(j.flow)
	}
}

// Merging.

// serveMerges gives the next of id's arrivals its turn, unless one is having it.
func (s *Schedule) serveMerges(id *identity) {
	for id.busy == nil && id.arrivals.Len() > 0 {
		j := id.arrivals.First().Value
		id.arrivals.Remove(&j.place)
		if id.waiting == nil {
			s.out.post(Event{Kind: Enqueued, Job: j})
			s.file(j)
			continue
		}
		id.busy = j
		s.backlog.unlist(id.waiting)
		id.waiting.stage = aside
		s.out.post(Event{Kind: MergeTurn, Job: j})
		s.place(j.flow)
	}
}

// Merge folds j, whose turn it is, into its duplicate, which then has the given size and
// waits again. Freeing j gives the next its turn.
func (s *Schedule) Merge(j *Job, size Size) {
	into := j.Duplicate()
	into.absorb(j, &s.Config, s.now)
	into.resize(size)
	s.SkipMerge(j)
}

// SkipMerge is Merge for a j that is to end instead.
func (s *Schedule) SkipMerge(j *Job) {
	s.arrived(j)
	j.stage = ended
	j.flow.out++
	s.file(j.Duplicate())
}

// Gates.

// place puts f in the line of the gate at which it has to wait, and lets go of it if it is no longer needed.
func (s *Schedule) place(f *flow) {
	wake := pace.Never
	if f.ready.Len() == 0 {
		s.lines.move(f, nil, order.Key{})
		if f.jobsDue() == 0 {
			f.rest()
		}
	} else {
		wake = s.route(f)
	}
	if len(s.Resources) > 0 {
		wake = min(wake, s.resources.reviewOwn(f))
	}
	if busy := f.jobsDue() > 0; busy != f.busy {
		if f.busy = busy; busy {
			s.busy++
		} else {
			s.busy--
		}
	}
	if f.room.isInUse() {
		j := f.firstBlocked()
		s.admission.place(f, j != nil && s.passesKeyGates(j, &wake))
	}
	unused := f.refs == 0 && !f.paused
	if unused {
		wake = s.flows.keptUntil(f)
	} else {
		f.idleSince = pace.Never
	}
	if wake != pace.Never {
		s.wakes.Set(&f.wake, wake)
		return
	}
	if s.wakes.Remove(&f.wake); unused && f != s.flows.only {
		s.flows.retire(f)
	}
}

// route is place for a flow that has a ready job. It returns when f is to be placed again.
func (s *Schedule) route(f *flow) time.Duration {
	ls, priority := &s.lines, f.ready.First().Value.priority
	if f.declined != nil && f.declinedJob.Waiting() != s.front(f) {
		f.declined = nil
	}
	if l, until := s.flowGates.ask(&s.state, f, f.line); l != nil {
		if f.rank.Rank = priority; l != f.line {
			s.arrivals++
			ls.move(f, l, order.Key{Seq: s.arrivals})
		}
		return until
	}
	f.rank = ls.turns.stamp(&f.turn, priority, f.step)
	var r *resource
	if len(s.Resources) > 0 && f.declined == nil {
		r = s.resources.lineFor(f)
	}
	switch {
	case r != nil:
		ls.move(f, &r.line, s.resources.place(r, f))
	case ls.isProbe(f):
		ls.move(f, &ls.probing, f.rank)
	default:
		ls.move(f, &ls.ready, f.rank)
	}
	return pace.Never
}

// reopen places every flow in l again, in order.
func (s *Schedule) reopen(l *line) {
	if l.Len() > 0 {
		s.placeAll(slices.Collect(l.All()))
	}
}

func (s *Schedule) placeAll(flows []*flow) {
	for _, f := range flows {
		s.place(f)
	}
}

// best returns the flow whose turn it is, of those that have nothing to wait for but the pool; or nil.
func (s *Schedule) best() (best *flow) {
	consider := func(l *line) {
		if first := l.First(); first != nil && (best == nil || first.Value.rank.Before(best.rank)) {
			best = first.Value
		}
	}
	if consider(&s.lines.ready); s.lines.probing.Len() > 0 && !s.lines.probesAreFull() {
		consider(&s.lines.probing)
	}
	for _, r := range s.resources.all {
		if !r.PerKey && r.shared.fetch == nil {
			consider(&r.line)
		}
	}
	return best
}

// Next returns the first job of the attempt that would start now, or nil. That attempt lacks
// only the pool's permit, and if free is set it needs none. On the way, Next parks the flows
// that lack a resource, and asks for that.
func (s *Schedule) Next() (j *Job, free bool) {
	ls := &s.lines
	s.nextAt = pace.Never
	for f := s.best(); f != nil; f = s.best() {
		if ls.isProbe(f) && ls.probesAreFull() {
			ls.move(f, &ls.probing, f.rank)
			continue
		}
		if l, until := s.poolGates.ask(&s.state, f, ls.blocker); l != nil {
			ls.blocker, s.nextAt = l, until
			return nil, false
		}
		var r *resource
		if len(s.Resources) > 0 && f.declined == nil {
			r = s.resources.acquire(f)
		}
		switch {
		case r == nil:
			if ls.blocker = ls.rate; s.Rate == pace.Unlimited {
				ls.blocker = ls.workers
			}
			return s.front(f), f.declined != nil
		case r.PerKey:
			s.place(f)
		case s.resources.isShort(r):
			ls.move(f, &r.line, s.resources.place(r, f))
			s.review(r)
		default: // its fetch may be back in a moment
			ls.blocker = &r.line
			return nil, false
		}
	}
	return nil, false
}

// review keeps the line of a shared resource full while that is short, and empty otherwise.
func (s *Schedule) review(r *resource) {
	rs, ls := &s.resources, &s.lines
	var next *flow
	if first := r.line.First(); first != nil {
		next = first.Value
	}
	idle := ls.ready.Len()+ls.probing.Len() == 0 && !slices.ContainsFunc(rs.all, func(r *resource) bool { return r.line.Len() > 0 })
	s.pollAt = min(s.pollAt, rs.review(r, &r.shared, next, idle))
	short := rs.isShort(r)
	switch {
	case short && !r.lined:
		s.reopen(&ls.ready)
		if payer := r.shared.payer.Waiting(); payer != nil {
			r.clock.serve(&payer.flow.uses[r.index()].tag)
		}
	case !short:
		s.reopen(&r.line)
	}
	if r.lined = short; short && r.line.Len() > 0 {
		s.pollAt = min(s.pollAt, r.shortUntil)
	}
}

// Fetched takes in the result of a fetch.
func (s *Schedule) Fetched(fetch *Fetch) {
	f := s.flows.find(fetch.Key)
	s.resources.fetched(f, fetch)
	s.place(f)
}

// Attempts.

// Start begins the attempt whose first job Next has just returned, and fills in a.
func (s *Schedule) Start(first *Job, a *Attempt) {
	f := first.flow
	a.flow, a.Declined, a.Jobs, a.Grants = f, f.declined, s.cut(f, a.Jobs[:0]), a.Grants[:0]
	a.Outcomes = a.Outcomes[:0]
	a.TimedOut, a.Together, a.Used = false, false, a.Used[:0]
	if a.Declined == nil {
		s.rate.Take(s.now, 1)
		s.exactRate = false
		f.key.Value.bucket.Take(s.now, 1)
		s.resources.grant(f, a)
	}
	if (s.AdaptRate || s.AdaptWorkers) && f.server.tuning == nil {
		f.server.tuning = newTuning(&s.Config, s.ceilings(f))
	}
	a.visit = f.server.begin(&s.Config, s.now, first.fromProbe)
	if a.Probe = a.visit.pass.probe; a.Probe {
		s.probes++
	}
	for _, j := range a.Jobs {
		s.backlog.leave(j, running)
		j.attempts++
		a.Outcomes = append(a.Outcomes, Outcome{Result: Succeeded})
		if j.identity != nil {
			j.identity.running = j
		}
	}
	s.attempts, s.running = s.attempts+1, s.running+len(a.Jobs)
	f.attempts, f.running = f.attempts+1, f.running+len(a.Jobs)
	s.lines.turns.serve(&f.turn)
	f.turn, f.most, f.declined = tag{}, 0, nil
	s.place(f)
}

// Conclude takes in a's outcomes, and decides in each whether its job is tried again. Finish
// comes next, and then Retry or End for each job.
func (s *Schedule) Conclude(a *Attempt) {
	f, sv := a.flow, a.flow.server
	r, cause := a.report()
	wasOpen, wasHeld := sv.breaker.open, max(sv.heldUntil, s.now)
	outage := sv.end(&s.Config, s.now, &a.visit, &r)
	if r.result != Succeeded || len(a.Jobs) > 1 {
		a.decide(&s.state, outage)
	}
	switch {
	case sv.breaker.open && !wasOpen:
		s.broken++
		s.out.post(Event{Kind: BreakerOpened, Key: f.key.Key, Err: cause, Until: sv.giveUpAt(&s.Config)})
	case !sv.breaker.open && wasOpen:
		s.broken--
		s.out.post(Event{Kind: BreakerClosed, Key: f.key.Key})
	case sv.heldUntil-wasHeld > longHold:
		s.out.post(Event{Kind: Held, Key: f.key.Key, Err: cause, Until: sv.heldUntil})
	}
	if a.triesPatience(r.result) && sv.isGone(&s.Config, s.now) {
		s.giveUp(a, cause)
	}
	if sv.opensAt() > s.now {
		s.dropHopeless(f)
	}
	if r.result != Succeeded || r.refused {
		s.place(f)
	}
}

// giveUp ends the jobs that have been due for all of GiveUpAfter, at a server that is gone. On an
// ordered key the fault may be the first job's, so the rest end only when the next fails too.
func (s *Schedule) giveUp(a *Attempt, cause error) {
	sv, old := a.flow.server, func(j *Job) bool { return s.now-j.since >= s.GiveUpAfter }
	spared := s.Ordered && !sv.gaveUp
	for i, j := range a.Jobs {
		if o := &a.Outcomes[i]; o.Retry && old(j) {
			o.Retry, o.GaveUp, sv.gaveUp = false, true, true
		}
	}
	if !spared {
		s.dropAll(s.flows.sharing(a.flow), old, GaveUp, cause)
	}
}

// Retry sends j, whose attempt has been concluded, back to wait, with the given costs. Like
// Enqueue, it reports false if j is in line to merge instead.
func (s *Schedule) Retry(j *Job, delay time.Duration, costs []int) bool {
	f := j.flow
	s.running, f.running, f.out = s.running-1, f.running-1, f.out-1
	j.due, j.backingOff, j.extra = pace.Add(s.now, max(delay, 0)), true, false
	j.resize(Size{j.size.Bytes, costs})
	if !s.Ordered && !j.history.keepPlace {
		j.position = 0
	}
	if j.history.keepPlace = false; j.identity != nil {
		j.identity.admitted++
	}
	filed := s.enter(j)
	if s.Ordered {
		s.dropHopeless(f)
	}
	return filed
}

// End records that j, whose attempt has been concluded, will not run again. It has yet to be freed.
func (s *Schedule) End(j *Job) {
	s.running--
	j.flow.running--
	if j.stage = ended; j.identity != nil {
		s.releaseID(j)
	}
}

// Finish frees the worker that a had.
func (s *Schedule) Finish(a *Attempt) {
	f := a.flow
	s.attempts, f.attempts, f.server.running = s.attempts-1, f.attempts-1, f.server.running-1
	if a.Probe {
		s.probes--
	}
	if t := f.server.tuning; t != nil && t.narrowed() {
		s.out.post(Event{Kind: Narrowed})
	}
	s.resources.learn(f, a)
	if f.line != nil && f.line != &s.lines.ready || f.room.isInUse() || s.AdaptRate || s.AdaptWorkers {
		s.place(f)
	}
}

// The ways out.

// Withdraw takes out j, which is waiting. It has yet to be freed.
func (s *Schedule) Withdraw(j *Job) {
	s.backlog.leave(j, ended)
	s.place(j.flow)
}

// Free forgets j, which has ended and been reported, or was never enqueued.
func (s *Schedule) Free(j *Job) {
	f, moves := j.flow, j.stage != ended || s.Ordered
	switch j.stage {
	case blocked:
		s.unblock(j)
	case admitted:
		if j.hasRoom {
			s.pending--
		}
		if s.backlog.vacate(j); j.identity != nil {
			j.identity.admitted--
		}
	case merging:
		j.identity.arrivals.Remove(&j.place)
		j.identity.admitted--
	case ended:
		f.out--
	}
	if id := j.identity; id != nil {
		if id.busy == j {
			id.busy = nil
			s.serveMerges(id)
		}
		s.duplicates.forget(j)
	}
	*j = Job{marks: j.marks, size: Size{Costs: j.size.Costs[:0]}}
	s.jobs--
	if f.refs--; moves || f.refs == 0 {
		s.place(f)
	}
}

func (s *Schedule) drop(j *Job, why Kind, cause error) {
	s.out.post(Event{Kind: why, Job: j, Err: cause})
	s.Withdraw(j)
	if why == HandedBack && j.history != nil {
		s.Shut(j)
	}
}

// Shut records that j, which has begun, was handed back. On an ordered key nothing may
// overtake it, even after a restart, so the jobs behind it are handed back too.
func (s *Schedule) Shut(j *Job) {
	if f := j.flow; s.Ordered && !f.shut {
		f.shut = true
		s.dropHopeless(f)
	}
}

func (s *Schedule) dropAll(flows []*flow, match func(*Job) bool, why Kind, cause error) {
	var jobs []*Job
	for _, f := range flows {
		jobs = f.appendWaiting(jobs)
	}
	slices.SortFunc(jobs, func(a, b *Job) int { return cmp.Compare(a.seq, b.seq) })
	for _, j := range jobs {
		if j.Waiting() && match(j) {
			s.drop(j, why, cause)
		}
	}
}

// dropHopeless lets go of the jobs and deadlines that f, or its server, will open too late for.
func (s *Schedule) dropHopeless(f *flow) {
	if s.isPastHorizon(s.opensAt(f)) {
		flows := []*flow{f}
		if s.isPastHorizon(f.server.opensAt()) {
			flows = s.flows.sharing(f)
		}
		s.dropAll(flows, func(*Job) bool { return true }, HandedBack, nil)
	}
	s.miss(&f.deadlines, s.opensAt(f))
	s.miss(&s.deadlines, f.server.opensAt())
}

func (s *Schedule) miss(deadlines *order.Timers[*Deadline], opens time.Duration) {
	for opens > s.now && deadlines.Len() > 0 && deadlines.Next() <= opens {
		d := deadlines.First()
		if j := d.job; j.stage != running && j.stage != ended {
			s.out.post(Event{Kind: Missed, Deadline: d})
		}
		s.Unwatch(d)
	}
}

// Watch has a Missed event tell when j can no longer start before the given time. It reports
// false if that is so already. An attempt at j may end the watch, so a retry renews it.
func (s *Schedule) Watch(d *Deadline, j *Job, at time.Duration) bool {
	s.Unwatch(d)
	start := max(j.due, s.opensAt(j.flow))
	if other := j.Duplicate(); other != nil && other.backingOff { // a merge keeps the backoff
		start = max(start, other.due)
	}
	if start > s.now && start >= at {
		return false
	}
	d.job, d.flow, d.inFlow.Value, d.inServer.Value = j, j.flow, d, d
	if j.flow.deadlines.Set(&d.inFlow, at); s.SharedServer {
		s.deadlines.Set(&d.inServer, at)
	}
	return true
}

// Unwatch undoes Watch, if that was done.
func (s *Schedule) Unwatch(d *Deadline) {
	if d.flow != nil {
		d.flow.deadlines.Remove(&d.inFlow)
		s.deadlines.Remove(&d.inServer)
		d.job, d.flow = nil, nil
	}
}

// Close turns away the blocked jobs and ends the pool's pause. From now on, it hands back
// each job that cannot start before the horizon, or with hurry set, that has to wait for a
// delay, a hold or a breaker at all.
func (s *Schedule) Close(horizon time.Duration, hurry bool) {
	s.closed, s.paused, s.horizon, s.hurried = true, false, min(s.horizon, horizon), s.hurried || hurry
	for _, f := range s.flows.all() {
		for i := 0; f.room != nil && i < len(f.room.blocked); i++ {
			for _, j := range slices.Collect(f.room.blocked[i].All()) {
				s.unblock(j)
				s.out.post(Event{Kind: TurnedAway, Job: j})
			}
		}
	}
	s.dropAll(s.flows.all(), func(j *Job) bool { return s.isPastHorizon(max(j.due, s.opensAt(j.flow))) }, HandedBack, nil)
	s.placeEvery()
}

// Clear forgets the keys of a schedule that has no jobs, and will have no more.
func (s *Schedule) Clear() {
	for _, f := range s.flows.all() {
		s.wakes.Remove(&f.wake)
		s.flows.resetServer(f.server)
	}
	if s.Keyed {
		s.flows.keys = keyed.Table[key]{}
	}
}

// Controls.

// placeEvery places all flows again. Those that wait for the pool's pause keep their order.
func (s *Schedule) placeEvery() {
	s.reopen(s.flowGates.line("pause"))
	s.reopen(&s.lines.ready)
	s.placeAll(s.flows.all())
}

// Pause stops or restarts all keys. It has no effect once the schedule is closed.
func (s *Schedule) Pause(paused bool) {
	if !s.closed && paused != s.paused {
		s.paused = paused
		s.placeEvery()
	}
}

// PauseKey stops or restarts one key. It has no effect once the schedule is closed.
func (s *Schedule) PauseKey(name string, paused bool) {
	if !s.closed && (s.Keyed || name == "") {
		f := s.flows.open(name, s.admission.admitted)
		f.paused = paused
		s.place(f)
	}
}

// Replan changes the plan of a key, if the key is known.
func (s *Schedule) Replan(name string, plan Plan) {
	if s.flows.keys.Get(name) != nil {
		f := s.flows.open(name, s.admission.admitted)
		s.flows.replan(f, plan)
		s.place(f)
	}
}

// Reset forgets what is known of a key's server.
func (s *Schedule) Reset(name string) {
	if s.SharedServer {
		s.flows.resetServer(&s.flows.shared)
	} else if f := s.flows.find(name); f != nil {
		s.flows.resetServer(f.server)
		s.place(f)
	}
}

// SetStarved says whether no more jobs can come until a batch has gone. Batches then do not wait for more.
func (s *Schedule) SetStarved(starved bool) { s.starved = starved }

// SetAwaited says whether someone is waiting for the pool to be idle. Batches then wait
// for more jobs only while something is running.
func (s *Schedule) SetAwaited(awaited bool) { s.awaited = awaited }

// SetWorkers tells the schedule how many attempts the pool runs at once.
func (s *Schedule) SetWorkers(n int) {
	s.Workers = n
	s.retune()
}

// SetRate tells the schedule the pool's limit. If the pool's bucket is to be a new one, the
// next attempt waits here for what the old one would have taken, and Permits says what it starts with.
func (s *Schedule) SetRate(r pace.Rate, burst int64, newBucket bool) {
	if s.Rate == pace.Unlimited {
		s.rate.SetBurst(s.now, 1)
	}
	s.rate.SetRate(s.now, r)
	s.rate.SetBurst(s.now, burst)
	s.Rate, s.exactRate = r, s.exactRate || newBucket
	s.retune()
}

// Permits returns how many attempts the pool's limit would let start now.
func (s *Schedule) Permits() int { return int(min(s.rate.Owed(s.now), s.rate.Burst())) }

func (s *Schedule) retune() {
	if s.AdaptRate || s.AdaptWorkers {
		if t := s.flows.shared.tuning; t != nil {
			t.setCeilings(s.now, ceilings{s.Rate, s.Workers})
		}
		for _, f := range s.flows.all() {
			s.flows.retune(f)
			s.place(f)
		}
	}
}

// Questions.

// Empty reports whether every job has been freed.
func (s *Schedule) Empty() bool { return s.jobs == 0 }

// Paused reports whether the whole pool is.
func (s *Schedule) Paused() bool { return s.paused }

// IdleUntil returns when the first job falls due if all are delayed, pace.Never if there are none,
// and otherwise zero.
func (s *Schedule) IdleUntil() time.Duration {
	if s.jobs > s.delayed {
		return 0
	}
	return s.backlog.dueFlows.Next()
}

// WorkersFor returns how many attempts may run at once in the pool, and in j's flow.
func (s *Schedule) WorkersFor(j *Job) (inPool, inFlow int) {
	inPool, inFlow = s.Workers, s.keyWorkers()
	if t := j.flow.server.tuning; t != nil && t.workers != nil {
		if inFlow = min(inFlow, t.workers.Limit()); s.SharedServer {
			inPool = min(inPool, t.workers.Limit())
		}
	}
	return inPool, inFlow
}

// AllWaiting returns the jobs that may be withdrawn, in no order.
func (s *Schedule) AllWaiting() []*Job {
	jobs := make([]*Job, 0, s.size)
	for _, f := range s.flows.all() {
		jobs = f.appendWaiting(jobs)
	}
	return jobs
}

// Counts returns the present figures. It takes constant time.
func (s *Schedule) Counts() Counts { return countsOf(&s.flows, &s.lines) }

// Waits returns how much flows have waited for each reason, the longest first.
func (s *Schedule) Waits() []Wait { return s.lines.waits() }

// Keys returns the state of every key that is known, in no order.
func (s *Schedule) Keys() []KeyState {
	states := make([]KeyState, 0, s.flows.keys.Len())
	for e := range s.flows.keys.All() {
		states = append(states, stateOf(e, &s.flows, &s.lines))
	}
	return states
}
