package informer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"
)

// WatchOptions say what one lease wants from its watch. All are optional.
type WatchOptions struct {
	// OnEvent hears of each change after the cache has it, starting with an
	// Added for each object that is already there.
	OnEvent func(Event)
	// OnChange hears the same, but an object is decoded only if the handler asks. That is cheaper if most changes are of no interest.
	OnChange func(Change)
	// Handler is a client-go handler that hears the same. It always gets
	// *unstructured.Unstructured, never a tombstone.
	Handler cache.ResourceEventHandler
	// OnHealth hears of each change of state or cause, and when a forbidden list is allowed,
	// in order with the events. A lease that joins a running watch first hears its present health.
	OnHealth func(Health)
	// Indexes serve [Lease.ByIndex]. The leases of a watch share an index by
	// its name, so one name must mean one function. A function must be quick,
	// leave its argument as it is, and not call into this package.
	Indexes map[string]func(*unstructured.Unstructured) []string
	// LabelIndexes are labels to index by, each under its own name. Unlike Indexes, they decode no object.
	LabelIndexes []string
	// Transform edits each object before it is stored, usually to drop fields.
	// It cannot change the name, namespace, uid or resourceVersion. If it
	// panics, the object is stored as it came. A lease with a Transform has a
	// watch of its own.
	Transform func(*unstructured.Unstructured)
	// ShareByName is for a target that selects one metadata.name, or a few objects of one namespace by their
	// labels. From 17 such targets of a kind, they share one watch of its metadata if rights allow, and each
	// lists its own objects when that names one of them. No other object is stored. The first lease decides.
	ShareByName bool
	// ReadOnly says that the caller changes nothing that the lease's reads return, which makes them cheaper.
	ReadOnly bool
}

func (o WatchOptions) validate() error {
	for _, name := range slices.Sorted(maps.Keys(o.Indexes)) {
		if o.Indexes[name] == nil {
			return fmt.Errorf("index %q has no function", name)
		}
		if slices.Contains(o.LabelIndexes, name) {
			return fmt.Errorf("index %q is in both Indexes and LabelIndexes", name)
		}
	}
	return nil
}

// indexes returns those that the options ask for, by the name that they are read under.
func (o WatchOptions) indexes() map[string]indexer {
	indexes := map[string]indexer{}
	for name, extract := range o.Indexes {
		indexes[name] = byFunction(name, func(decoded Object) []string { return extract(decoded.(*unstructured.Unstructured)) })
	}
	for _, label := range o.LabelIndexes {
		indexes[label] = byLabel(label)
	}
	return indexes
}

// Lease is one user's hold on a watch. Its reads never block on the server,
// and the caller owns what they return, unless it has asked for ReadOnly.
type Lease struct {
	watcher *watcher
	queue   *queue
	indexes map[string]*index
	decode  func(*object) *unstructured.Unstructured

	release    sync.Once
	releasedAt time.Time
	released   chan struct{}
}

func newLease(w *watcher, opts WatchOptions) *Lease {
	l := &Lease{
		watcher:  w,
		queue:    &queue{registry: w.registry, target: w.target, onEvent: opts.OnEvent, onChange: opts.OnChange, onHealth: opts.OnHealth, handler: opts.Handler},
		indexes:  map[string]*index{},
		decode:   (*object).decode,
		released: make(chan struct{}),
	}
	if opts.ReadOnly {
		l.decode = (*object).readOnly
	}
	w.attach(l, opts.indexes())
	return l
}

// Release ends the lease, and the watch if no other lease holds it. It waits
// neither for the server nor for a handler, so the event that is being
// delivered may still arrive. It may be called again, and from a handler.
func (l *Lease) Release() {
	l.end(false)
	l.queue.close()
}

func (l *Lease) end(lastHealth bool) {
	l.release.Do(func() {
		l.releasedAt = time.Now()
		close(l.released)
		l.watcher.detach(l, lastHealth)
		l.watcher.registry.drop(l.watcher)
	})
}

// Health returns the watch's present health.
func (l *Lease) Health() Health {
	l.watcher.mu.RLock()
	defer l.watcher.mu.RUnlock()
	return l.healthLocked()
}

func (l *Lease) healthLocked() Health {
	h := l.watcher.health
	select {
	case <-l.released:
		h.State = Failing
		h.Cause = Stopped
		h.Err = errReleased
		h.Since = l.releasedAt
	default:
	}
	return h
}

// WaitHealthy blocks until the watch is Healthy. If ctx ends or the watch is
// stopped first, it returns an [*UnknownError] with the health at that time.
func (l *Lease) WaitHealthy(ctx context.Context) error {
	return l.waitWhile(ctx, Syncing, Stale, Failing)
}

// waitWhile blocks while the watch is in one of the states, and returns nil if it is Healthy then.
func (l *Lease) waitWhile(ctx context.Context, states ...State) error {
	for {
		l.watcher.mu.RLock()
		h := l.healthLocked()
		changed := l.watcher.changed
		l.watcher.mu.RUnlock()
		if h.State == Healthy {
			return nil
		}
		if h.Cause == Stopped || ctx.Err() != nil || !slices.Contains(states, h.State) {
			return &UnknownError{Health: h}
		}
		select {
		case <-changed:
		case <-l.released:
		case <-ctx.Done():
		}
	}
}

// Get has three answers: the object; an error for which apierrors.IsNotFound
// holds, if the target has no such object; or an [*UnknownError].
//
// Not found speaks of the target only: the object may exist in a namespace or
// with labels that the target leaves out.
func (l *Lease) Get(namespace, name string) (*unstructured.Unstructured, error) {
	o, err := l.get(namespace, name)
	if err != nil {
		return nil, err
	}
	return l.decode(o), nil
}

func (l *Lease) get(namespace, name string) (*object, error) {
	w := l.watcher
	w.mu.RLock()
	if w.clusterScoped {
		namespace = ""
	}
	h := l.healthLocked()
	o := w.objects[key{namespace, name}]
	resource := w.resource
	w.mu.RUnlock()
	switch {
	case o != nil && (h.State == Healthy || h.State == Stale || h.Listed > 0):
		return o, nil
	case h.State == Healthy:
		return nil, apierrors.NewNotFound(resource, name)
	}
	return nil, &UnknownError{Health: h}
}

// List returns every object, sorted by namespace and name, or an
// [*UnknownError]. The list's resourceVersion is how far the cache had got at
// that very read.
func (l *Lease) List() (*unstructured.UnstructuredList, error) {
	return l.list(func() []*object { return slices.Collect(maps.Values(l.watcher.objects)) })
}

// ResourceVersion returns how far the cache has got, or an [*UnknownError].
func (l *Lease) ResourceVersion() (string, error) {
	list, err := l.list(func() []*object { return nil })
	if err != nil {
		return "", err
	}
	return list.GetResourceVersion(), nil
}

// ByIndex is List for the objects that have a value in one of the lease's indexes.
func (l *Lease) ByIndex(index, value string) (*unstructured.UnstructuredList, error) {
	x := l.indexes[index]
	if x == nil {
		return nil, fmt.Errorf("watch of %s: the lease has no index %q", l.watcher.target, index)
	}
	return l.list(func() []*object { return x.objectsWith(value) })
}

func (l *Lease) list(pick func() []*object) (*unstructured.UnstructuredList, error) {
	w := l.watcher
	w.mu.RLock()
	if h := l.healthLocked(); h.State != Healthy {
		w.mu.RUnlock()
		return nil, &UnknownError{Health: h}
	}
	objects := pick()
	version := w.version
	w.mu.RUnlock()

	list := &unstructured.UnstructuredList{
		Object: map[string]any{"apiVersion": "v1", "kind": "List", "metadata": map[string]any{"resourceVersion": version}},
		Items:  make([]unstructured.Unstructured, len(objects)),
	}
	for i, o := range sorted(objects) {
		list.Items[i] = *l.decode(o)
	}
	return list, nil
}
