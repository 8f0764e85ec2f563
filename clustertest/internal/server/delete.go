package server

import (
	"fmt"
	"reflect"
	"slices"

	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/bulkhead/bulkhead/clustertest/internal/kind"
	"github.com/bulkhead/bulkhead/clustertest/internal/wire"
)

func (s *Server) delete(r *request) (any, error) {
	opts, err := r.deleteOptions()
	if err != nil {
		return nil, err
	}
	obj := r.table.objects[r.key]
	if obj == nil {
		return nil, r.notFound()
	}
	if obj, err = s.deleteOne(r, obj, opts); err != nil {
		return nil, err
	}
	s.sweep()
	if terminating(obj) || r.kind.ReturnsDeleted {
		return r.present(obj), nil
	}
	return &metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess,
		Details: &metav1.StatusDetails{Name: r.Name, Group: r.APIGroup, Kind: r.Resource, UID: obj.GetUID()},
	}, nil
}

func (s *Server) deleteCollection(r *request) (any, error) {
	opts, err := r.deleteOptions()
	if err != nil {
		return nil, err
	}
	q, err := r.query()
	if err != nil {
		return nil, err
	}
	meta := metav1.ListMeta{ResourceVersion: version(s.revision)}
	objects, _ := q.selected(s.revision) // the present is never too old
	defer s.sweep()
	for _, obj := range objects {
		if _, err := s.deleteOne(r, obj, opts); err != nil {
			return nil, err
		}
	}
	return r.presentList(objects, meta), nil
}

func (r *request) deleteOptions() (*metav1.DeleteOptions, error) {
	opts := &metav1.DeleteOptions{}
	body, err := r.JSON()
	if len(r.Body) == 0 {
		err = r.options(opts)
	} else if err == nil {
		err = json.Unmarshal(body, opts)
	}
	if err != nil {
		return nil, badRequest(err)
	}
	return opts, invalidOptions("DeleteOptions", validation.ValidateDeleteOptions(opts))
}

func (s *Server) deleteOne(r *request, obj *object, opts *metav1.DeleteOptions) (*object, error) {
	conflict := func(format string, args ...any) error {
		return apierrors.NewConflict(schema.GroupResource{Group: r.APIGroup, Resource: r.kind.Kind}, obj.GetName(), fmt.Errorf(format, args...))
	}
	if p := opts.Preconditions; p != nil && p.UID != nil && *p.UID != obj.GetUID() {
		return nil, conflict("the UID in the precondition (%s) does not match the UID in record (%s). The object might have been deleted and then recreated", *p.UID, obj.GetUID())
	} else if p != nil && p.ResourceVersion != nil && *p.ResourceVersion != obj.GetResourceVersion() {
		return nil, conflict("the ResourceVersion in the precondition (%s) does not match the ResourceVersion in record (%s). The object might have been modified", *p.ResourceVersion, obj.GetResourceVersion())
	}
	if policy := opts.PropagationPolicy; policy != nil && *policy != metav1.DeletePropagationBackground && s.hasDependents(obj) {
		return nil, wire.Unsupported("%s deletion of an object with dependents: it has no garbage collector", *policy)
	}
	if len(opts.DryRun) > 0 {
		return doomed(r.GroupResource(), obj), nil
	}
	return s.remove(r.GroupResource(), obj), nil
}

func (s *Server) hasDependents(owner *object) bool {
	for _, t := range s.tables {
		for _, obj := range t.objects {
			if slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() }) {
				return true
			}
		}
	}
	return false
}

// remove deletes an object, or marks it if something holds it, and returns its last state.
func (s *Server) remove(resource schema.GroupResource, obj *object) *object {
	marked := doomed(resource, obj)
	if !terminating(marked) {
		s.commit(resource, obj, nil)
		marked.SetResourceVersion(version(s.revision))
	} else if !terminating(obj) {
		s.commit(resource, obj, marked)
	}
	return marked
}

// doomed returns a copy of obj, which is terminating if it cannot go at once.
func doomed(resource schema.GroupResource, obj *object) *object {
	obj = obj.DeepCopy()
	switch {
	case terminating(obj):
		return obj
	case resource == kind.Definitions():
		obj.SetFinalizers(append(obj.GetFinalizers(), extv1.CustomResourceCleanupFinalizer))
	case resource == kind.Namespaces():
		obj.Object["status"] = map[string]any{"phase": "Terminating"}
	case !held(resource, obj):
		return obj
	default:
		obj.SetDeletionGracePeriodSeconds(new(int64(0)))
		if obj.GetGeneration() > 0 {
			obj.SetGeneration(obj.GetGeneration() + 1)
		}
	}
	obj.SetDeletionTimestamp(new(metav1.Now()))
	return obj
}

func terminating(obj *object) bool { return obj.GetDeletionTimestamp() != nil }

func held(resource schema.GroupResource, obj *object) bool {
	inSpec, _, _ := unstructured.NestedStringSlice(obj.Object, "spec", "finalizers")
	return len(obj.GetFinalizers()) > 0 || resource == kind.Namespaces() && len(inSpec) > 0
}

// sweep empties terminating namespaces and CRDs, and lets go of those that are empty.
func (s *Server) sweep() {
	for _, ns := range sorted(s.tables[kind.Namespaces()].objects) {
		if terminating(ns) && s.empty(func(_ schema.GroupResource, k key) bool { return k.Namespace == ns.GetName() }) {
			released := ns.DeepCopy()
			released.Object["spec"] = map[string]any{}
			s.release(kind.Namespaces(), ns, released)
		}
	}
	for _, crd := range sorted(s.tables[kind.Definitions()].objects) {
		if terminating(crd) && s.empty(func(resource schema.GroupResource, _ key) bool { return resource.String() == crd.GetName() }) {
			released := crd.DeepCopy()
			released.SetFinalizers(slices.DeleteFunc(crd.GetFinalizers(), func(name string) bool { return name == extv1.CustomResourceCleanupFinalizer }))
			s.release(kind.Definitions(), crd, released)
		}
	}
}

// empty removes the objects inside something, and reports whether all are gone.
func (s *Server) empty(inside func(schema.GroupResource, key) bool) bool {
	gone := true
	for resource, t := range s.tables {
		for k, obj := range t.objects {
			if inside(resource, k) && terminating(s.remove(resource, obj)) {
				gone = false
			}
		}
	}
	return gone
}

func (s *Server) release(resource schema.GroupResource, before, after *object) {
	if !held(resource, after) {
		s.commit(resource, before, nil)
	} else if !reflect.DeepEqual(before, after) {
		s.commit(resource, before, after)
	}
}
