package applyset

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead/applyset/internal/decide"
	"github.com/bulkhead/bulkhead/applyset/internal/stored"
	"github.com/bulkhead/bulkhead/contract"
	"github.com/bulkhead/bulkhead/internal/object"
)

// Cache is a possibly lagging copy of the cluster.
//
// An error that is not [ErrNotCached] fails the objects concerned with no retry. So once
// a cache has been asked about something, it must start a pass when that changes or recovers.
type Cache interface {
	// Members returns the objects of a kind in a namespace ("" if the kind has
	// none) whose PartOfLabel is id, with their managedFields. The list's
	// resourceVersion says how far the cache has got.
	Members(ctx context.Context, kind schema.GroupVersionKind, namespace, id string) (*unstructured.UnstructuredList, error)
	// Version returns the resourceVersion that Members would, or its error.
	Version(ctx context.Context, kind schema.GroupVersionKind, namespace string) (string, error)
	// State is Members for the state objects in a namespace whose StateOfLabel is id.
	State(ctx context.Context, namespace, id string) (*unstructured.UnstructuredList, error)
	// Locate returns every kind of child that it has, with the namespaces of those whose
	// PartOfLabel is id. So they are found even if the parent has lost its inventory.
	Locate(id string) []Location
	// Objects returns what a reference or a patch asks for. The query has the object's true namespace.
	Objects(ctx context.Context, query contract.Query) ([]*unstructured.Unstructured, error)
	// Unserved says that the parent can do without a kind, so that its absence is no fault.
	// It returns the server's word that the kind is not served, if it has that.
	Unserved(kind schema.GroupVersionKind) error
}

// A Location is where a cache has members of a set.
type Location struct {
	Kind       schema.GroupVersionKind
	Namespaces []string
}

// What a Cache's error may wrap.
var (
	// ErrNotCached has the objects read from the server.
	ErrNotCached = errors.New("not cached")
	// ErrWatchForbidden is ErrNotCached from a cache that may not watch the objects.
	// If the server refuses the read too, the pass leaves it to the cache to tell when that ends.
	ErrWatchForbidden = fmt.Errorf("%w: the watch is forbidden", ErrNotCached)
	// ErrSyncing says that the cache only needs time, so that a node waits and does not fail.
	ErrSyncing = errors.New("it is syncing")
	// ErrFilling is for a parent that cannot wait until a large cache is full. The
	// pass then reads the wanted objects one by one, and prunes nothing of the kind.
	ErrFilling = errors.New("it is being filled")
)

// HasSeen tells the Applier that its cache has a version of a parent's child or state object. It reports whether a pass has
// dealt with that version already, so that it calls for no other. No pass of the parent may run meanwhile.
func (a *Applier) HasSeen(parent, child Ref, uid types.UID, resourceVersion string) bool {
	m := a.parents.find(parent)
	if m == nil {
		return false
	}
	isState := child.Kind == stored.StateKind.Kind && child == stateStore{applier: a, set: stored.NewSet(a.opts.Name, parent)}.ref()
	if isState {
		m.edit(func(n *notes) {
			if n.state != nil && !object.Older(resourceVersion, n.state.ResourceVersion) {
				n.state = nil
			}
		})
		return object.AtMost(resourceVersion, m.read().stateVersion)
	}
	m.recent.dropCached(object.ScopeOf(child), resourceVersion)
	return m.memo(decide.Key{Ref: child}).Covers(uid, resourceVersion)
}

// IsForeignChange reports whether a change to a parent's child leaves alone all that is wanted of it, and names its node.
func (a *Applier) IsForeignChange(parent Ref, before, after *unstructured.Unstructured) (node string, isForeign bool) {
	m := a.parents.find(parent)
	if m == nil {
		return "", false
	}
	return m.memo(decide.Key{Ref: RefOf(after)}).Node, decide.IsForeignChange(a.opts.Name, before, after)
}
