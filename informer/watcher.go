package informer

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A watcher is the cache of one target, with its health and its leases.
type watcher struct {
	registry  *Registry
	target    Target
	form      form
	pooled    bool
	cancel    context.CancelFunc
	semaphore *semaphore
	// nudge cuts a back-off short.
	nudge      chan struct{}
	isOptional atomic.Bool
	// holders is guarded by the registry's lock.
	holders int

	// writing orders the writers of objects and indexes. Index functions run
	// under it but not under mu, so that they hold up no reader.
	writing sync.Mutex

	mu       sync.RWMutex
	objects  map[key]*object
	flaws    map[key]*DecodeError // of those objects that have one
	version  string
	resource schema.GroupResource
	// clusterScoped makes Get ignore the namespace.
	clusterScoped bool
	indexes       map[string]*index
	leases        map[*Lease]struct{}
	health        Health
	changed       chan struct{} // closed when health changes
	planned       *time.Timer   // a change of health that is due unless another comes first
}

// A change takes one object from before (nil if it is new) to after. If the
// object is gone, after is its last known state.
type change struct {
	before, after *object
	gone, initial bool
}

func newWatcher(r *Registry, target Target, form form) *watcher {
	return &watcher{
		registry: r, target: target, form: form,
		nudge:   make(chan struct{}, 1),
		objects: map[key]*object{},
		flaws:   map[key]*DecodeError{},
		indexes: map[string]*index{},
		leases:  map[*Lease]struct{}{},
		health:  Health{Target: target, State: Syncing, Since: time.Now()},
		changed: make(chan struct{}),
	}
}

// attach gives a lease its indexes, and what it missed.
func (w *watcher) attach(l *Lease, indexes map[string]indexer) {
	if len(indexes) > 0 {
		w.writing.Lock()
		defer w.writing.Unlock()
	}
	for name, by := range indexes {
		l.indexes[name] = w.holdIndex(by)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.leases[l] = struct{}{}
	if l.queue.wantsEvents() {
		for _, o := range sorted(slices.Collect(maps.Values(w.objects))) {
			l.queue.pushChange(change{after: o, initial: true})
		}
	}
	if w.health.State != Syncing || w.health.Cause != "" {
		l.queue.pushHealth(w.health)
	}
}

// holdIndex returns an indexer's index, and builds it if need be. The caller holds w.writing.
func (w *watcher) holdIndex(by indexer) *index {
	w.mu.Lock()
	defer w.mu.Unlock()
	x := w.indexes[by.name]
	if x == nil {
		w.mu.Unlock()
		x = &index{indexer: by, buckets: map[string]*bucket{}}
		values := map[*object][]string{}
		for _, o := range w.objects {
			values[o] = w.valuesOf(x, o)
		}
		w.mu.Lock()
		for o := range values {
			x.add(o, values[o])
		}
		w.indexes[by.name] = x
	}
	x.leases++
	return x
}

// detach ends a lease's part in the watcher. With lastHealth, its handlers hear
// that every object is gone.
func (w *watcher) detach(l *Lease, lastHealth bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.leases, l)
	for _, x := range l.indexes {
		x.leases--
		if x.leases == 0 {
			delete(w.indexes, x.name)
			for _, o := range w.objects {
				o.seats = slices.DeleteFunc(o.seats, func(s seat) bool { return s.bucket.index == x })
			}
		}
	}
	if lastHealth {
		for _, o := range sorted(slices.Collect(maps.Values(w.objects))) {
			l.queue.pushChange(change{before: o, after: o, gone: true})
		}
	}
}

// replace makes the cache equal to a list, and tells the handlers the difference.
// With healthy, that state begins in the same step, so that they can read at once.
func (w *watcher) replace(list *snapshot, healthy bool) {
	w.writing.Lock()
	defer w.writing.Unlock()
	initial := w.currentHealth().LastSync.IsZero()
	var changes []change
	for k, old := range w.objects {
		if list.objects[k] == nil {
			changes = append(changes, change{before: old, after: old, gone: true})
		}
	}
	for k, o := range list.objects {
		if old := w.objects[k]; old == nil || !old.equal(o) {
			changes = append(changes, change{before: old, after: o, initial: initial})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return a.after.compare(b.after.key) })
	w.commit(list.version, changes, func() {
		w.resource = list.resource
		w.clusterScoped = list.clusterScoped
		w.health.LastSync = time.Now()
		if healthy {
			w.setHealthLocked(Healthy, "", nil)
		}
	})
}

// update applies one watch event.
func (w *watcher) update(o *object, gone bool) {
	w.writing.Lock()
	defer w.writing.Unlock()
	var changes []change
	if old := w.objects[o.key]; old != nil || !gone {
		changes = append(changes, change{before: old, after: o, gone: gone})
	}
	w.commit(o.version, changes, func() {
		if !w.health.LastSync.IsZero() { // else it comes from an early watch
			w.health.LastSync = time.Now()
		}
	})
}

// commit applies changes and calls also in one step. The caller holds w.writing.
func (w *watcher) commit(version string, changes []change, also func()) {
	w.mu.RLock()
	indexes := slices.Collect(maps.Values(w.indexes))
	w.mu.RUnlock()
	values := make([][]string, len(changes)*len(indexes))
	for i, c := range changes {
		c.after.fallBackTo(c.before)
		for j, x := range indexes {
			if !c.gone {
				values[i*len(indexes)+j] = w.valuesOf(x, c.after)
			}
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	for i, c := range changes {
		if c.before != nil {
			c.before.unseat()
		}
		w.storeLocked(c)
		for j, x := range indexes {
			if x.leases > 0 {
				x.add(c.after, values[i*len(indexes)+j])
			}
		}
		for l := range w.leases {
			l.queue.pushChange(c)
		}
	}
	w.version = version
	also()
}

func (w *watcher) storeLocked(c change) {
	k := c.after.key
	delete(w.flaws, k)
	if c.gone {
		delete(w.objects, k)
	} else {
		w.objects[k] = c.after
	}
	if !c.gone && c.after.flaw != nil {
		w.flaws[k] = c.after.flaw
	}
	w.health.Undecodable = len(w.flaws)
}

// noteListed counts the objects of a list that has more pages, and reports whether it is the first.
func (w *watcher) noteListed(count int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.health.State != Syncing || !w.health.LastSync.IsZero() {
		return false
	}
	w.health.Listed = count
	return true
}

// bookmark records that nothing has changed up to version.
func (w *watcher) bookmark(version string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.version = version
	w.health.LastSync = time.Now()
}

func sorted(objects []*object) []*object {
	slices.SortFunc(objects, func(a, b *object) int { return a.compare(b.key) })
	return objects
}
