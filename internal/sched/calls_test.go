package sched

import (
	"slices"
	"time"

	"github.com/drip/drip/internal/pace"
)

func (d *driver) drawTerms(k *modelKey) Terms {
	t := Terms{Key: k.name, Priority: d.rng.IntN(3), Bytes: d.rng.IntN(10), Deadline: pace.Never}
	if k.gap > 0 {
		t.Plan = Plan{pace.Per(1, k.gap), 1}
	}
	if !d.cfg.Ordered {
		t.ID = []string{"", "", "x", "y"}[d.rng.IntN(4)]
	}
	if d.oneIn(4) {
		t.At = d.now + d.upTo(2*time.Second)
	}
	if d.oneIn(4) {
		t.Deadline = d.now + d.upTo(2*time.Second)
	}
	return t
}

func (d *driver) arrive(k *modelKey, t Terms) {
	if d.closed {
		return
	}
	j := &modelJob{Job: new(Job), key: k, Terms: t}
	d.jobs = append(d.jobs, j)
	if d.s.CanAppend() && d.oneIn(2) {
		d.expect(d.size(nil) < d.cfg.Capacity, "there is no room to append to")
		j.Terms = Terms{Deadline: pace.Never}
		d.s.Append(j.Job, j)
		d.admit(j)
		d.did("Append")
		return
	}
	covering := modelOf(d.s.Covering(&t))
	d.s.Arrive(j.Job, j, &t)
	twin, opens := d.twin(j, ready, aside), max(k.held, k.probeAt)
	if twin != nil && twin.backingOff {
		opens = max(opens, twin.At)
	}
	late, room := opens > d.now && opens >= t.Deadline, d.size(nil) < d.cfg.Capacity && !d.keyFull(k)
	d.expect(d.s.TooLate(j.Job) == late && d.s.HasRoom(j.Job) == room, "TooLate should be %v, and HasRoom %v", late, room)
	d.expect(modelOf(d.s.Twin(j.Job)) == twin, "the wrong twin")
	switch {
	case d.oneIn(2) && d.s.Join(j.Job):
		d.expect(!late && twin == nil && room, "the job may not join")
		d.admit(j)
		d.did("Join")
	case covering != nil && t.Deadline == pace.Never:
		d.expect(covering == twin, "the wrong job covers it")
		d.fold(twin, j)
		d.free(j)
	case late:
		d.free(j)
	case twin != nil && twin.state == ready:
		d.merge(twin, j)
	case twin == nil && room:
		d.add(j)
	case twin == nil && d.cfg.Shed:
		d.shedFor(j)
	case twin == nil && d.s.NeedsNoRoom(j.Job) && d.size(nil) < d.cfg.Capacity+2:
		d.add(j)
		flushed := d.cfg.MaxWait > 0 && d.size(nil) == d.cfg.Capacity // it has ended other keys' waits for company
		d.expect(j.state == ended || flushed || modelOf(d.s.Next()) == j, "a job that needed no room is not next")
	default:
		j.state = blocked
		d.s.Block(j.Job)
		d.did("Block")
	}
}

func modelOf(j *Job) *modelJob {
	if j == nil {
		return nil
	}
	return j.Owner().(*modelJob)
}

func (d *driver) add(j *modelJob) {
	d.admit(j)
	d.s.Add(j.Job)
	d.did("Add")
}

func (m *model) admit(j *modelJob) {
	j.state, j.At, j.expires = ready, max(j.At, m.now), pace.Never
	if m.cfg.MaxAge > 0 {
		j.expires = j.At + m.cfg.MaxAge
	}
}

func (d *driver) free(j *modelJob) {
	d.jobs = slices.DeleteFunc(d.jobs, func(o *modelJob) bool { return o == j })
	d.s.Free(j.Job)
	d.did("Free")
}

// end records that j has left, and frees it later, as after OnDone.
func (d *driver) end(j *modelJob) {
	j.state = ended
	d.later(func() { d.free(j) })
}

func (d *driver) shedFor(j *modelJob) {
	victim := d.victim(j)
	if d.expect(d.s.ShedFor(j.Job) == (victim != nil), "ShedFor is wrong"); victim == nil {
		d.free(j)
		return
	}
	shed := modelOf(d.s.dropped[0].Job)
	spared := victim.Job.billed && shed.key == victim.key && shed.Priority == victim.Priority // while it is being priced
	d.expect(shed == victim || spared, "the wrong job was shed")
	d.did("ShedFor")
	d.add(j)
}

// admitBlocked gives room to the first blocked job of some key, and of the highest priority.
func (d *driver) admitBlocked() {
	for d.size(nil) < d.cfg.Capacity {
		j := modelOf(d.s.FirstBlocked())
		for _, o := range d.inState(nil, blocked) {
			if o.ID == "" && !d.keyFull(o.key) {
				d.expect(j != nil && (d.cfg.Ordered || j.Priority >= o.Priority), "a blocked job was passed over")
				d.expect(j.key != o.key || !d.cfg.Ordered && j.Priority > o.Priority || j.Job.Seq() <= o.Job.Seq(), "a blocked job was overtaken")
			}
		}
		if j == nil {
			return
		}
		d.expect(j.state == blocked && !d.keyFull(j.key) && d.twin(j, ready, aside) == nil, "the job may not have room")
		d.add(j)
	}
}

func (d *driver) withdraw(k *modelKey) {
	jobs := d.inState(k, ready, blocked)
	if len(jobs) == 0 {
		return
	}
	j := jobs[d.rng.IntN(len(jobs))]
	if j.state == blocked {
		d.free(j)
		return
	}
	ref := j.Job.Ref()
	d.expect(ref.Waiting() == j.Job, "a Ref has lost its job")
	d.s.Withdraw(j.Job)
	d.end(j)
	d.did("Withdraw")
	d.later(func() { d.expect(ref.Waiting() == nil, "a Ref outlives its job") })
}

func (d *driver) setAside(j *modelJob) {
	j.state = aside
	d.s.SetAside(j.Job)
	d.did("SetAside")
}

func (d *driver) merge(twin, j *modelJob) {
	d.setAside(twin)
	d.later(func() {
		if !d.oneIn(5) { // or Merge has panicked
			d.fold(twin, j)
			d.s.Merge(twin.Job, j.Job, j.Bytes)
		}
		twin.state = ready
		d.s.PutBack(twin.Job)
		d.did("PutBack")
		d.free(j)
	})
}

func (m *model) fold(twin, j *modelJob) {
	if due := max(j.At, m.now); due < twin.At && !twin.backingOff {
		if twin.At = due; m.cfg.MaxAge > 0 {
			twin.expires = min(twin.expires, due+m.cfg.MaxAge)
		}
	}
	twin.takeOver(j)
}

func (j *modelJob) takeOver(newer *modelJob) {
	j.Priority, j.Deadline, j.Bytes, j.attempts = max(j.Priority, newer.Priority), max(j.Deadline, newer.Deadline), newer.Bytes, 0
}

// work starts the attempt that is next, if there is one.
func (d *driver) work() {
	a := new(Attempt)
	switch next := modelOf(d.s.Next()); {
	case d.s.HasFailed():
		d.s.StartFailed(a)
		d.expect(a.Bill.Err != nil, "an attempt failed with no error")
	case next == nil:
		return
	default:
		d.takeTurn(next.key)
		batch := d.batch(next.key)
		d.s.Start(a)
		d.expect(d.s.ledger.priced || slices.EqualFunc(a.Jobs, batch, func(r *Job, j *modelJob) bool { return r == j.Job }), "the wrong batch")
		d.spend(a)
	}
	k := modelOf(a.Jobs[0]).key
	d.expect(d.unhindered(k) && len(a.Jobs) <= d.cfg.MaxSize && (len(a.Jobs) == 1 || !k.open), "the attempt may not start")
	for i, j := range a.Jobs {
		d.expect(modelOf(j).key == k && d.stateOf(modelOf(j)) == ready && (!d.cfg.Ordered || modelOf(j) == d.queue(k)[0]), "job %d of the attempt may not start", i)
		modelOf(j).state, modelOf(j).attempts, modelOf(j).runs = running, modelOf(j).attempts+1, modelOf(j).runs+1
	}
	if a.Bill == nil || a.Bill.Err == nil {
		k.nextTurn = d.now + k.gap
	}
	k.running, k.probing = k.running+1, k.open
	then := *k
	d.did("Start")
	d.later(func() { d.conclude(a, k, then) })
}

// passers are the keys that have started while one waited, and how that one stood.
type passers struct {
	keys     []*modelKey
	priority int
	open     bool
}

// takeTurn checks that k does not start twice while another key of its priority waits.
func (d *driver) takeTurn(k *modelKey) {
	delete(d.passedBy, k)
	for _, o := range d.keys {
		if o != k && len(d.cfg.Quotas) == 0 && d.mayStart(o) && d.queue(o)[0].Priority == d.queue(k)[0].Priority {
			d.expect(!slices.Contains(d.passedBy[o].keys, k), "key %s had two turns before key %s had one", k.name, o.name)
			d.passedBy[o] = passers{append(d.passedBy[o].keys, k), d.queue(o)[0].Priority, o.open}
		}
	}
}

func (d *driver) conclude(a *Attempt, k *modelKey, then modelKey) {
	o := []Outcome{{Served: true}, {Served: true}, {Failed: true}, {Failed: true}, {}, {Throttled: true, Hold: d.upTo(time.Second)}}[d.rng.IntN(6)]
	if o.Served && d.oneIn(2) && d.s.Following() != nil && d.twin(modelOf(a.Jobs[0]), ready, aside) == nil {
		d.carryOn(a, k)
		return
	}
	k.running--
	if d.judge(k, then, o); o.Hold > 0 {
		k.held = max(k.held, d.now+o.Hold)
	}
	d.s.Conclude(a, o)
	d.did("Conclude")
	for _, r := range a.Jobs {
		j := modelOf(r)
		if o.Served || d.oneIn(3) || d.twin(j, aside) != nil {
			d.s.End(r)
			d.end(j)
			d.did("End")
		} else {
			d.retry(j)
		}
	}
}

// carryOn starts the next job in place of one that has succeeded.
func (d *driver) carryOn(a *Attempt, k *modelKey) {
	last, next := modelOf(a.Jobs[0]), modelOf(d.s.Following())
	d.expect(d.mayStart(k) && next == d.queue(k)[0], "the job may not follow")
	d.s.Continue(a, next.Job)
	d.s.End(last.Job)
	next.state, next.attempts, next.runs = running, next.attempts+1, next.runs+1
	d.end(last)
	d.did("Continue")
	d.later(func() { d.conclude(a, k, *k) })
}

func (d *driver) retry(j *modelJob) {
	if twin := d.twin(j, ready); twin != nil {
		d.setAside(twin)
		j.takeOver(twin)
		d.s.Absorb(j.Job, twin.Job, twin.Bytes)
		d.free(twin)
	}
	counts := !d.oneIn(3)
	if j.state, j.At, j.backingOff = ready, d.now+d.maybe(time.Second), true; !counts {
		j.attempts = max(j.attempts-1, 0)
	}
	if !d.cfg.Ordered {
		j.turn = 0
	}
	d.expect(d.s.Retry(j.Job, j.At, counts) == (d.doom(j) == 0), "Retry is wrong about whether the job stays")
	d.did("Retry")
}
