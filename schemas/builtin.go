package schemas

import (
	"context"
	"reflect"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/bulkhead/bulkhead/schemas/internal/builtin"
)

// Builtin knows the kinds that kube-apiserver itself serves, as of the linked
// client-go. It does no I/O, and derives a kind's schema on first use.
func Builtin() Source { return builtins() }

// Built-in schemas are constants, so one lazily filled copy serves the process.
var builtins = sync.OnceValue(func() *builtinSource {
	return &builtinSource{kinds: kindSet{}, types: newReflector(true)}
})

type builtinSource struct {
	mu    sync.Mutex
	kinds kindSet
	types *reflector
}

func (b *builtinSource) Kind(_ context.Context, gvk schema.GroupVersionKind) (*Kind, error) {
	if kind := b.find(gvk); kind != nil {
		return kind, nil
	}
	return nil, notFound(gvk)
}

func (b *builtinSource) find(gvk schema.GroupVersionKind) *Kind {
	b.mu.Lock()
	defer b.mu.Unlock()
	if kind := b.kinds[gvk]; kind != nil {
		return kind
	}
	goType, resource := builtin.Extension(gvk)
	if goType == nil {
		// Programs add their own types to this scheme, and those are not built in.
		object, err := scheme.Scheme.New(gvk)
		if _, hasMetadata := object.(metav1.Object); err != nil || !hasMetadata {
			return nil
		}
		goType = reflect.TypeOf(object).Elem()
		name := builtin.TypeName(goType)
		if name == "" {
			return nil
		}
		resource = builtin.ResourceOf(name)
	}
	kind := &Kind{GroupVersionKind: gvk, Resource: resource.Name, StatusSubresource: resource.Status, Schema: b.types.schema(goType)}
	if resource.Name != "" {
		kind.Scope = scopeOf(resource.Namespaced)
	}
	b.kinds[gvk] = kind
	return kind
}

func scopeOf(namespaced bool) Scope {
	if namespaced {
		return Namespaced
	}
	return Cluster
}

// addObjectFields gives the fields of a resource those that every object has.
func addObjectFields(fields map[string]*Schema) {
	b := builtins()
	b.mu.Lock()
	defer b.mu.Unlock()
	fields["apiVersion"] = &Schema{Type: String}
	fields["kind"] = &Schema{Type: String}
	fields["metadata"] = b.types.schema(reflect.TypeFor[metav1.ObjectMeta]())
}

// FromScheme derives schemas from the Go types in a scheme, which it takes to
// be custom resources unless they are built in. What a Go type says only in
// comments stays unknown: resource, scope, subresources, list keys and defaults.
func FromScheme(s *runtime.Scheme) Source {
	return &schemeSource{scheme: s, kinds: kindSet{}, types: newReflector(false)}
}

type schemeSource struct {
	scheme *runtime.Scheme

	mu    sync.Mutex
	kinds kindSet
	types *reflector
}

func (s *schemeSource) Kind(_ context.Context, gvk schema.GroupVersionKind) (*Kind, error) {
	if s.scheme == nil || !s.scheme.Recognizes(gvk) {
		return nil, notFound(gvk)
	}
	if kind := builtins().find(gvk); kind != nil {
		return kind, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if kind := s.kinds[gvk]; kind != nil {
		return kind, nil
	}
	object, err := s.scheme.New(gvk)
	if err != nil {
		return nil, err
	}
	root := s.types.schema(reflect.TypeOf(object).Elem())
	if root.Type != Object { // such as Unstructured, which says nothing
		return nil, notFound(gvk)
	}
	s.kinds[gvk] = &Kind{GroupVersionKind: gvk, Schema: asResource(root)}
	return s.kinds[gvk], nil
}
