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
	p.jobs.SetAside(twin)
	m := merger[T]{value: j.Value.value, bytes: j.Bytes()}
	conclude := func() {
		if m.err == nil {
			p.tally.merged++
			twin.Value.value = m.value
			adopt(twin, j)
			p.jobs.Merge(twin, j, m.bytes)
		}
		p.putBack(twin)
		p.turnAway(j, nil)
	}
	if p.cfg.Coalesce.Merge == nil {
		conclude()
		return nil
	}
	older := twin.Value.value
	p.errand(func() {
		guard(func() { m.err = p.mergeValues(older, &m) }, func(crash *PanicError) { m.err = crash })
	}, conclude)
	p.handOut() // before the next merge sets the job aside again
	return m.err
}

// absorbTwin folds the job that arrived while j ran, if any, into j, which is to be
// retried. If the merge fails, j is not to be retried after all.
func (p *Pool[T]) absorbTwin(j *job[T]) {
	twin := p.jobs.Twin(j)
	for ; twin != nil && twin.Aside(); twin = p.jobs.Twin(j) {
		p.dispatch()
		p.mergeOver.Wait()
	}
	if twin == nil {
		return
	}
	p.jobs.SetAside(twin)
	m := merger[T]{value: twin.Value.value, bytes: twin.Bytes()}
	if p.cfg.Coalesce.Merge != nil {
		p.errand(func() {
			m.err = isolated(func() error { return p.mergeValues(j.Value.value, &m) })
		}, func() {})
	}
	if m.err != nil {
		j.Value.fail(m.err)
		p.putBack(twin)
		return
	}
	p.tally.accepted--
	p.tally.merged++
	j.Value.value = m.value
	adopt(j, twin)
	p.jobs.Absorb(j, twin, m.bytes)
	p.jobs.Free(twin)
	p.mergeOver.Broadcast()
}

// putBack lets j wait as before, unless its callers gave up while it was set aside.
func (p *Pool[T]) putBack(j *job[T]) {
	p.jobs.PutBack(j)
	p.mergeOver.Broadcast()
	if j.Waiting() && j.Value.abandoned() {
		p.withdraw(j, abandoned)
	}
}
