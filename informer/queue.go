package informer

import (
	"sync"

	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// backlog is the length from which a queue merges changes to one object.
const backlog = 1024

// A queue calls one lease's handlers in order. It has a goroutine only while it has work.
type queue struct {
	registry *Registry
	target   Target
	onEvent  func(Event)
	onChange func(Change)
	onHealth func(Health)
	handler  cache.ResourceEventHandler

	mu      sync.Mutex
	waiting []*notice
	// latest and latestHealth are the waiting notices that a newer one may be merged into.
	latest          map[key]*notice
	latestHealth    *notice
	running, closed bool
}

// A notice is a change, or a health if that is set.
type notice struct {
	change
	health *Health
}

func (q *queue) wantsEvents() bool { return q.onEvent != nil || q.onChange != nil || q.handler != nil }

func (q *queue) pushChange(c change) {
	if !q.wantsEvents() {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := q.latest[c.after.key]; n != nil {
		n.after = c.after
		n.gone = c.gone
		n.initial = false
		return
	}
	n := &notice{change: c}
	if len(q.waiting) >= backlog {
		if q.latest == nil {
			q.latest = map[key]*notice{}
		}
		q.latest[c.after.key] = n
	}
	q.pushLocked(n)
}

func (q *queue) pushHealth(h Health) {
	if q.onHealth == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.latestHealth != nil {
		q.latestHealth.health = &h
		return
	}
	n := &notice{health: &h}
	if len(q.waiting) >= backlog {
		q.latestHealth = n
	}
	q.pushLocked(n)
}

func (q *queue) pushLocked(n *notice) {
	if q.closed {
		return
	}
	q.waiting = append(q.waiting, n)
	if !q.running {
		q.running = true
		q.registry.tasks.spawn(q.drain)
	}
}

// pop returns nil when the goroutine should end.
func (q *queue) pop() *notice {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 || q.registry.tasks.ctx.Err() != nil {
		q.waiting = nil
		q.latest = nil
		q.latestHealth = nil
		q.running = false
		return nil
	}
	n := q.waiting[0]
	q.waiting[0], q.waiting = nil, q.waiting[1:]
	if n == q.latestHealth {
		q.latestHealth = nil
	} else if n.health == nil && q.latest[n.after.key] == n {
		delete(q.latest, n.after.key)
	}
	return n
}

// close drops what is waiting. It does not wait for a running handler.
func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = nil
	q.latest = nil
	q.latestHealth = nil
	q.closed = true
}

func (q *queue) drain() {
	for n := q.pop(); n != nil; n = q.pop() {
		if n.health != nil {
			q.registry.guard(q.target, "OnHealth", func() { q.onHealth(*n.health) })
			continue
		}
		q.tell(n.change)
	}
}

func (q *queue) tell(c change) {
	if c.before.isReadable() && c.before.uid != c.after.uid { // the name has passed to another object
		q.deliver(watch.Deleted, c.before, nil, false)
		c.before = nil
	}
	switch {
	case !c.after.isReadable():
	case c.gone:
		q.deliver(watch.Deleted, c.after, nil, false)
	case c.before.isReadable():
		q.deliver(watch.Modified, c.after, c.before, false)
	default:
		q.deliver(watch.Added, c.after, nil, c.initial)
	}
}

func (q *queue) deliver(kind watch.EventType, o, old *object, initial bool) {
	c := Change{Type: kind, Object: (*Entry)(o), Old: (*Entry)(old), Initial: initial}
	if q.onChange != nil {
		q.registry.guard(q.target, "OnChange", func() { q.onChange(c) })
	}
	if q.onEvent != nil {
		q.registry.guard(q.target, "OnEvent", func() { q.onEvent(c.Event()) })
	}
	if q.handler == nil {
		return
	}
	q.registry.guard(q.target, "Handler", func() {
		switch kind {
		case watch.Added:
			q.handler.OnAdd(o.shared(), initial)
		case watch.Modified:
			q.handler.OnUpdate(old.shared(), o.shared())
		default:
			q.handler.OnDelete(o.shared())
		}
	})
}
