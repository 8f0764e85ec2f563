package track

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/contract"
	"github.com/bulkhead/bulkhead/informer"
	"github.com/bulkhead/bulkhead/internal/retry"
)

// syncGrace is how long a pass leaves the status alone for a cache that is catching up.
const syncGrace = 10 * time.Second

// A Cache is one pass's use of the watches. It implements [applyset.Cache].
type Cache struct {
	// home has the state objects, and watches all else. They are the same unless the children are in another cluster.
	home, watches *Watches
	parent        *Parent
	// IsEdited and IsDeleted say that the parent does not wait for a large cache.
	IsEdited, IsDeleted bool

	mu        sync.Mutex
	graceLeft time.Duration
	// hasWaited says that a cache which is catching up has left the pass with no way to read.
	hasWaited bool
	unwatched []informer.Health
	members   map[*watch]*members
}

// BeginPass returns the cache for a pass of a parent. The caller must call End.
func (ws *Watches) BeginPass(p *Parent) *Cache {
	ws.markUnread(p)
	return &Cache{home: ws, watches: ws, parent: p, members: map[*watch]*members{}}
}

// End gives up the parent's share in the watches that the pass has not read.
func (c *Cache) End() {
	c.home.releaseUnread(c.parent)
	if c.watches != c.home {
		c.watches.releaseUnread(c.parent)
	}
}

// MoveTo has the children and references read from another cluster.
func (c *Cache) MoveTo(remote *Remote) {
	c.watches = remote.watches
	c.watches.markUnread(c.parent)
}

// Shortfalls returns what the watches could not do: how much longer one that is catching
// up may hold back the status, or zero, and those in whose place the server was asked.
func (c *Cache) Shortfalls() (graceLeft time.Duration, unwatched []informer.Health) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.graceLeft, slices.Clone(c.unwatched)
}

// HasReadAround reports whether some caches were not full, and the pass could ask the server in place of each.
func (c *Cache) HasReadAround() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.graceLeft > 0 && !c.hasWaited
}

// members are a set's objects in one watch. One read serves each of their namespaces once.
type members struct {
	list   map[string]any
	items  map[string][]unstructured.Unstructured
	served map[string]bool
}

func (c *Cache) readMembers(ws *Watches, w *watch, id string) (*members, error) {
	list, err := ws.membersOf(w, id)
	if err != nil {
		return nil, err
	}
	m := &members{list: list.Object, items: map[string][]unstructured.Unstructured{}, served: map[string]bool{}}
	for _, item := range list.Items {
		m.items[item.GetNamespace()] = append(m.items[item.GetNamespace()], item)
	}
	c.members[w] = m
	return m, nil
}

// Members implements [applyset.Cache].
func (c *Cache) Members(ctx context.Context, kind schema.GroupVersionKind, namespace, id string) (*unstructured.UnstructuredList, error) {
	return c.membersIn(ctx, c.watches, c.watches.childrenKey(kind, namespace), namespace, id)
}

// State implements [applyset.Cache].
func (c *Cache) State(ctx context.Context, namespace, id string) (*unstructured.UnstructuredList, error) {
	return c.membersIn(ctx, c.home, c.home.stateKey(namespace), namespace, id)
}

func (c *Cache) membersIn(ctx context.Context, ws *Watches, key watchKey, namespace, id string) (list *unstructured.UnstructuredList, err error) {
	err = c.read(ctx, ws, key, func(w *watch) (err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		m := c.members[w]
		if m == nil || m.served[namespace] {
			if m, err = c.readMembers(ws, w, id); err != nil {
				return err
			}
		}
		m.served[namespace] = true
		list = &unstructured.UnstructuredList{Object: m.list, Items: m.items[namespace]}
		return nil
	})
	return list, err
}

// Version implements [applyset.Cache].
func (c *Cache) Version(ctx context.Context, kind schema.GroupVersionKind, namespace string) (version string, err error) {
	err = c.read(ctx, c.watches, c.watches.childrenKey(kind, namespace), func(w *watch) (err error) {
		version, err = w.lease.ResourceVersion()
		return err
	})
	return version, err
}

// Locate implements [applyset.Cache]. A watch that cannot tell yet wakes the parent when it finds a child.
func (c *Cache) Locate(id string) (locations []applyset.Location) {
	running := slices.DeleteFunc(c.watches.ofChildrenInOrder(), c.watches.isOfStates)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range running {
		m := c.members[w]
		if m == nil {
			m, _ = c.readMembers(c.watches, w, id)
		}
		location := applyset.Location{Kind: w.key.Kind}
		if m != nil {
			location.Namespaces = slices.Collect(maps.Keys(m.items))
		}
		locations = append(locations, location)
	}
	return locations
}

// Objects implements [applyset.Cache].
func (c *Cache) Objects(ctx context.Context, q contract.Query) (objects []*unstructured.Unstructured, err error) {
	target := informer.Target{Kind: q.Kind, Namespace: q.Namespace}
	if q.Selector == nil {
		target.FieldSelector = fields.OneTermEqualSelector("metadata.name", q.Name).String()
	} else {
		target.LabelSelector = q.Selector.String()
	}
	err = c.read(ctx, c.watches, watchKey{Target: target}, func(w *watch) error {
		list, err := w.lease.List()
		for i := 0; err == nil && i < len(list.Items); i++ {
			objects = append(objects, &list.Items[i])
		}
		return err
	})
	return objects, err
}

// Unserved implements [applyset.Cache].
func (c *Cache) Unserved(kind schema.GroupVersionKind) error {
	return c.watches.unserved(c.parent, kind)
}

// read goes through a watch, which from now on wakes the parent.
func (c *Cache) read(ctx context.Context, ws *Watches, key watchKey, read func(*watch) error) error {
	w, err := ws.use(c.parent, key)
	if err != nil {
		return err
	}
	if w == nil {
		return applyset.ErrNotCached
	}
	err = read(w)
	if unknown, ok := errors.AsType[*informer.UnknownError](err); ok {
		return c.explain(ctx, ws, key, unknown)
	}
	return err
}

// explain tells the applier what to do about a watch that cannot answer.
func (c *Cache) explain(ctx context.Context, ws *Watches, key watchKey, unknown *informer.UnknownError) error {
	health := unknown.Health
	var err error = unknown
	if isCatchingUp(health) || health.Cause == informer.NotServed {
		err = syncingError{unknown}
	}
	isEditedReference := c.IsEdited && !key.members
	if cannotWait := c.IsDeleted || isEditedReference; cannotWait && isFilling(health) {
		return applyset.ErrNotCached
	}
	if left := GraceLeft(health); left > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.graceLeft = retry.Sooner(c.graceLeft, left)
		if c.IsEdited && isFilling(health) {
			return fmt.Errorf("%w: %w", err, applyset.ErrFilling)
		}
		c.hasWaited = true
		return err
	}
	if !ws.serverMayAnswer(ctx, health) {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.ContainsFunc(c.unwatched, func(h informer.Health) bool { return h.Target == health.Target }) {
		c.unwatched = append(c.unwatched, health)
	}
	if health.Cause == informer.Forbidden {
		return applyset.ErrWatchForbidden
	}
	return applyset.ErrNotCached
}

// A syncingError is [applyset.ErrSyncing] in the watch's own words.
type syncingError struct{ error }

func (e syncingError) Unwrap() []error { return []error{e.error, applyset.ErrSyncing} }

// serverMayAnswer reports whether a plain read can work where the watch does not.
func (ws *Watches) serverMayAnswer(ctx context.Context, health informer.Health) bool {
	switch health.Cause {
	case informer.Conversion, informer.Unavailable:
		return false
	case informer.NotServed:
		_, err := ws.Registry.Lookup(ctx, health.Target.Kind)
		return err == nil
	}
	return true
}

func isCatchingUp(health informer.Health) bool {
	return health.State == informer.Syncing || health.State == informer.Stale
}

// isFilling reports whether a long first list is making progress.
func isFilling(health informer.Health) bool { return health.Listed > 0 }

// GraceLeft is how much longer a watch may hold back a parent's status, or zero.
func GraceLeft(health informer.Health) time.Duration {
	switch {
	case isFilling(health): // or every parent would add its own lists to the server's load
		return syncGrace
	case isCatchingUp(health):
		return max(syncGrace-time.Since(health.Since), 0)
	}
	return 0
}
