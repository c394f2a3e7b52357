package pool

// A merger is the value and the size that two jobs have together. It starts as the newer one's.
type merger[T any] struct {
	value T
	bytes int
	err   error
}

// mergeValues asks the user's functions what older and m come to together.
func (p *Pool[T]) mergeValues(older T, m *merger[T]) (err error) {
	m.value = p.cfg.Coalesce.Merge(older, m.value)
	m.bytes, err = p.cfg.bytesOf(m.value)
	return err
}

// merge folds j, which has just arrived, into its twin. If that fails, j is turned away.
func (p *Pool[T]) merge(twin, j *job[T]) error {
	p.jobs.SetAside(&twin.Job)
	m := merger[T]{value: j.value, bytes: j.Bytes()}
	conclude := func() {
		if m.err == nil {
			p.fold(twin, j, m.value)
			p.jobs.Merge(&twin.Job, &j.Job, m.bytes)
		}
		p.putBack(twin)
		p.turnAway(j, nil)
	}
	if p.cfg.Coalesce.Merge == nil {
		conclude()
		return nil
	}
	older := twin.value
	p.errand(func() {
		guard(func() { m.err = p.mergeValues(older, &m) }, func(crash *PanicError) { m.err = crash })
	}, conclude)
	p.handOut() // before the next merge sets the job aside again
	return m.err
}

// absorbTwin folds the job that arrived while j ran, if any, into j, which is to be
// retried. If the merge fails, j is not to be retried after all.
func (p *Pool[T]) absorbTwin(j *job[T]) {
	twin := p.twinOf(j)
	for ; twin != nil && twin.Aside(); twin = p.twinOf(j) {
		p.dispatch()
		p.mergeOver.Wait()
	}
	if twin == nil {
		return
	}
	p.jobs.SetAside(&twin.Job)
	m := merger[T]{value: twin.value, bytes: twin.Bytes()}
	if p.cfg.Coalesce.Merge != nil {
		p.errand(func() {
			m.err = isolated(func() error { return p.mergeValues(j.value, &m) })
		}, func() {})
	}
	if m.err != nil {
		j.fail(m.err)
		p.putBack(twin)
		return
	}
	p.tally.accepted--
	p.fold(j, twin, m.value)
	p.jobs.Absorb(&j.Job, &twin.Job, m.bytes)
	p.free(twin)
	p.mergeOver.Broadcast()
}

// fold makes j stand for other too, with the given value.
func (p *Pool[T]) fold(j, other *job[T], value T) {
	p.tally.merged++
	j.value = value
	j.adopt(other)
}

// putBack lets j wait as before, unless its callers gave up while it was set aside.
func (p *Pool[T]) putBack(j *job[T]) {
	p.jobs.PutBack(&j.Job)
	p.mergeOver.Broadcast()
	if j.Waiting() && j.abandoned() {
		p.withdraw(j, abandoned)
	}
}
