package applyset

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Ref is an object's identity. It has no version, so a change of apiVersion
// keeps the object. A cluster-scoped object has no Namespace.
type Ref struct {
	Group, Kind, Namespace, Name string
}

// RefOf returns the identity that an object states.
func RefOf(object *unstructured.Unstructured) Ref {
	kind := object.GroupVersionKind()
	return Ref{kind.Group, kind.Kind, object.GetNamespace(), object.GetName()}
}

// String reads like "Deployment.apps shop/web".
func (r Ref) String() string {
	kind := r.scope().kind.String()
	switch {
	case r.Name == "" && r.Namespace == "":
		return kind
	case r.Name == "":
		return kind + " in " + r.Namespace
	case r.Namespace == "":
		return kind + " " + r.Name
	}
	return kind + " " + r.Namespace + "/" + r.Name
}

// ID returns the id of a parent's set, which is its members' PartOfLabel.
func ID(parent Ref) string {
	sum := sha256.Sum256([]byte(strings.Join([]string{parent.Name, parent.Namespace, parent.Kind, parent.Group}, ".")))
	return "applyset-" + base64.RawURLEncoding.EncodeToString(sum[:]) + "-v1"
}

func (r Ref) compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Kind, other.Kind), cmp.Compare(r.Group, other.Group),
		cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name))
}

// A scope is what one list request covers.
type scope struct {
	kind      schema.GroupKind
	namespace string
}

func (r Ref) scope() scope { return scope{schema.GroupKind{Group: r.Group, Kind: r.Kind}, r.Namespace} }

func (s scope) ref(name string) Ref { return Ref{s.kind.Group, s.kind.Kind, s.namespace, name} }

func (r Ref) isNamespace() bool { return r.Group == "" && r.Kind == "Namespace" }

// isHolder reports whether deleting r deletes other objects with it.
func (r Ref) isHolder() bool {
	return r.isNamespace() || r.Group == "apiextensions.k8s.io" && r.Kind == "CustomResourceDefinition"
}
