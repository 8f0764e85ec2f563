package informer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// TypedOptions say how a typed watch keeps its objects. Only Type is required.
type TypedOptions struct {
	// Type is any object of the Go type to decode into, such as &corev1.Pod{}.
	// If that has a protobuf form, the server is asked for protobuf.
	Type Object
	// Transform edits each object before it is stored, and returns one of the same Go type.
	Transform cache.TransformFunc
	// OnHealth is as in [WatchOptions].
	OnHealth func(Health)
}

// TypedLease is a watch that keeps its objects decoded, as a client-go informer does. That takes
// more memory than a [Lease], and makes reads free. What they return is shared and must not be changed.
type TypedLease struct{ lease *Lease }

// WatchTyped is [Registry.Watch] for a Go type. The target needs a Kind, and its watch is not shared.
func (r *Registry) WatchTyped(target Target, opts TypedOptions) (*TypedLease, error) {
	err := target.validate()
	if target.Kind.Empty() || opts.Type == nil || reflect.TypeOf(opts.Type).Kind() != reflect.Pointer {
		err = errors.New("a typed watch needs a Kind, and a Type that is a pointer")
	}
	if err != nil {
		return nil, fmt.Errorf("watch of %s: %w", target, err)
	}
	w := newWatcher(r, target, &typedForm{opts: opts, fieldSets: map[string]*metav1.FieldsV1{}})
	r.mu.Lock()
	r.runLocked(w)
	w.holders++
	r.mu.Unlock()
	return &TypedLease{newLease(w, WatchOptions{OnHealth: opts.OnHealth})}, nil
}

// Release ends the watch. It may be called again, and from a handler.
func (t *TypedLease) Release() { t.lease.Release() }

// Health returns the watch's present health.
func (t *TypedLease) Health() Health { return t.lease.Health() }

// WaitSettled blocks while the watch is Syncing or Stale. It returns an
// [*UnknownError] if the watch is Failing then, or if ctx ends first.
func (t *TypedLease) WaitSettled(ctx context.Context) error {
	return t.lease.waitWhile(ctx, Syncing, Stale)
}

// Get is as [Lease.Get], and has a fourth answer: a [*DecodeError].
func (t *TypedLease) Get(namespace, name string) (Object, error) {
	o, err := t.lease.get(namespace, name)
	switch {
	case err != nil:
		return nil, err
	case o.flaw != nil:
		return nil, o.flaw
	}
	return o.value, nil
}

// List returns every object, in no order, or an [*UnknownError].
// Those of which no version could be decoded are in missing instead.
func (t *TypedLease) List() (objects []Object, missing []*DecodeError, err error) {
	return t.list(func(w *watcher) ([]Object, error) {
		return valuesIn(maps.Values(w.objects), len(w.objects)), nil
	})
}

// ByIndex is List for the objects that have a value in an index. Any that is missing may have that value too.
func (t *TypedLease) ByIndex(index, value string) (objects []Object, missing []*DecodeError, err error) {
	return t.list(func(w *watcher) ([]Object, error) {
		x := w.indexes[indexName(index)]
		if x == nil {
			return nil, fmt.Errorf("watch of %s: there is no index %q", w.target, index)
		}
		found := x.objectsWith(value)
		return valuesIn(slices.Values(found), len(found)), nil
	})
}

func (t *TypedLease) list(pick func(*watcher) ([]Object, error)) (objects []Object, missing []*DecodeError, err error) {
	w := t.lease.watcher
	w.mu.RLock()
	defer w.mu.RUnlock()
	if h := t.lease.healthLocked(); h.State != Healthy {
		return nil, nil, &UnknownError{Health: h}
	}
	for _, k := range slices.SortedFunc(maps.Keys(w.flaws), key.compare) {
		if !w.objects[k].isReadable() {
			missing = append(missing, w.flaws[k])
		}
	}
	objects, err = pick(w)
	return objects, missing, err
}

func valuesIn(objects iter.Seq[*object], count int) []Object {
	values := make([]Object, 0, count)
	for o := range objects {
		if o.isReadable() {
			values = append(values, o.value)
		}
	}
	return values
}

// AddIndex builds an index, unless there is one of that name. Its function is as those of [WatchOptions.Indexes].
func (t *TypedLease) AddIndex(name string, extract func(Object) []string) {
	w := t.lease.watcher
	w.writing.Lock()
	defer w.writing.Unlock()
	w.holdIndex(byFunction(name, extract))
}

// Subscription is one handler of a typed watch.
type Subscription struct{ lease *Lease }

// Subscribe adds a handler, which starts with an OnAdd for each object that is there. It and onHealth are as in [WatchOptions], and may be nil.
func (t *TypedLease) Subscribe(handler cache.ResourceEventHandler, onHealth func(Health)) *Subscription {
	return &Subscription{newLease(t.lease.watcher, WatchOptions{Handler: handler, OnHealth: onHealth})}
}

// Resync gives the handler an OnUpdate of each object to itself, if the watch is Healthy.
func (s *Subscription) Resync() {
	w := s.lease.watcher
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.health.State != Healthy {
		return
	}
	for _, o := range sorted(slices.Collect(maps.Values(w.objects))) {
		s.lease.queue.pushChange(change{before: o, after: o})
	}
}

// Cancel removes the handler. The event that is being delivered may still arrive.
func (s *Subscription) Cancel() {
	s.lease.watcher.detach(s.lease, false)
	s.lease.queue.close()
}
