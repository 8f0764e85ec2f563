package applyset

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/applyset/internal/stored"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
)

const (
	// PartOfLabel holds the ID of the set that an object belongs to.
	PartOfLabel = marks.PartOf
	// ManagerLabel holds Options.Name on every member, for a cache to select by.
	ManagerLabel = marks.Manager
	// AbandonAnnotation set to "true" on a parent lets its teardown end
	// without waiting for what it cannot see or delete.
	AbandonAnnotation = marks.Abandon
	// OrphanAnnotation set to "true" on a parent makes its teardown release the members and delete none.
	OrphanAnnotation = marks.Orphan
)

// Ref is an object's identity. It has no version, so a change of apiVersion
// keeps the object. A cluster-scoped object has no Namespace.
type Ref struct {
	Group, Kind, Namespace, Name string
}

// RefOf returns the identity that an object states.
func RefOf(o *unstructured.Unstructured) Ref { return Ref(object.RefOf(o)) }

// String reads like "Deployment.apps shop/web".
func (r Ref) String() string { return object.Ref(r).String() }

// ID returns the id of a parent's set, which is its members' PartOfLabel.
func ID(parent Ref) string { return stored.ID(object.Ref(parent)) }
