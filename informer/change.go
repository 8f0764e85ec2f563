package informer

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// Event is one change to a cache. Its objects are shared and must not be changed.
type Event struct {
	// Type is watch.Added, watch.Modified or watch.Deleted.
	Type watch.EventType
	// Object is the new state, or for Deleted the last known one. Old is set for Modified only.
	Object, Old *unstructured.Unstructured
	// Initial says that the object is Added only because the watch or the lease is new.
	Initial bool
}

// Change is an [Event] whose objects are not decoded yet. It may be kept.
type Change struct {
	Type        watch.EventType
	Object, Old *Entry
	Initial     bool
}

// Event decodes the objects.
func (c Change) Event() Event {
	event := Event{Type: c.Type, Object: c.Object.Decode(), Initial: c.Initial}
	if c.Old != nil {
		event.Old = c.Old.Decode()
	}
	return event
}

// Entry is one version of an object, as a cache keeps it.
type Entry object

// NamespacedName returns the object's namespace and name.
func (e *Entry) NamespacedName() types.NamespacedName {
	return types.NamespacedName{Namespace: e.namespace, Name: e.name}
}

// UID returns the object's uid.
func (e *Entry) UID() types.UID { return types.UID(strings.Clone(e.uid)) }

// ResourceVersion returns the object's resourceVersion.
func (e *Entry) ResourceVersion() string { return e.version }

// Label returns the value of one label, or "".
func (e *Entry) Label(key string) string {
	value, _ := (*object)(e).label(key)
	return value
}

// Decode returns the whole object, which is shared and must not be changed.
func (e *Entry) Decode() *unstructured.Unstructured {
	return (*object)(e).shared().(*unstructured.Unstructured)
}
