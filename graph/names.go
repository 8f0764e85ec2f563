package graph

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/graph/internal/template"
)

// Names returns the objects that a template would make, with only their kind,
// name and namespace. Those often render while the rest of the template has to
// wait. They are not known if they have to wait too, nor for a Go function.
func (r *Result) Names(id string) (objects []*unstructured.Unstructured, known bool) {
	if r.walk == nil {
		return nil, false
	}
	return r.walk.names(r.walk.graph.byID[id])
}

func (w *walk) names(n *node) (objects []*unstructured.Unstructured, known bool) {
	if n == nil || n.typ != TemplateNode {
		return nil, false
	}
	s := w.newStep(n)
	s.bindIterators()
	if _, err := secretIdentity(n.template.Secrets(s.Secrets)); err != nil {
		return nil, false
	}
	s.eachItem(func() {
		object := &unstructured.Unstructured{Object: map[string]any{"metadata": s.renderIdentity()}}
		object.SetGroupVersionKind(n.soleKind())
		if err := checkNames(object, true); err != nil {
			s.Fail(n.template, err)
		}
		objects = append(objects, object)
	})
	if rank, _ := s.Take(); rank != template.OK {
		return nil, false
	}
	return objects, true
}

func (s *step) renderIdentity() map[string]any {
	metadata := s.node.template.Get("metadata")
	if !metadata.HasLiteralKeys() { // any part of it may give the name
		whole, _ := s.Render(metadata)
		fields, _ := whole.(map[string]any)
		return map[string]any{"name": fields["name"], "namespace": fields["namespace"]}
	}
	identity := map[string]any{}
	for _, key := range []string{"name", "namespace"} {
		if t := metadata.Get(key); t != nil {
			identity[key], _ = s.Render(t)
		}
	}
	return identity
}
