package pool

// tasks are calls that are not to be made under the lock. One goroutine makes them in
// order, and ends when there are none.
type tasks struct {
	queue   []func()
	running bool
}

// later adds f to t.
func (p *Pool[T]) later(t *tasks, f func()) {
	if t.queue = append(t.queue, f); !t.running {
		t.running = true
		p.runTasks(t)
	}
}

// runTasks makes the calls that t has now, on a new goroutine, and then sees to any more.
func (p *Pool[T]) runTasks(t *tasks) {
	queue := t.queue
	t.queue = nil
	p.spawn(func() { each(queue, func(f func()) { f() }) }, func() {
		if t.running = len(t.queue) > 0; t.running {
			p.runTasks(t)
		}
	})
}

// spawn calls f on a goroutine that the pool waits for, and then done, under the lock.
func (p *Pool[T]) spawn(f, done func()) {
	p.background++
	p.goroutines.Add(1)
	go func() {
		defer p.goroutines.Done()
		defer func() {
			p.lock()
			defer p.unlock()
			p.background--
			done()
		}()
		f()
	}()
}
