package clustertest

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/bulkhead/bulkhead/internal/yamldoc"
)

// target is one object that a helper acts on.
type target struct {
	dynamic.ResourceInterface
	kind resource
	name string
}

// on runs the body of a helper for one object.
func (c *Cluster) on(verb, kind, object string, body func(context.Context, target) error) {
	c.helper()
	c.do(verb+" "+kind+" "+object, func(ctx context.Context) error {
		r, err := c.named(ctx, kind)
		if err != nil {
			return err
		}
		namespace, name, err := r.split(object)
		if err != nil {
			return err
		}
		return body(ctx, target{c.in(r, namespace), r, name})
	})
}

// Get returns an object, which must exist.
func (c *Cluster) Get(kind, object string) (obj *unstructured.Unstructured) {
	c.helper()
	c.on("get", kind, object, func(ctx context.Context, t target) (err error) {
		obj, err = t.Get(ctx, t.name, metav1.GetOptions{})
		return err
	})
	return obj
}

// Exists reports whether there is such an object, terminating or not.
func (c *Cluster) Exists(kind, object string) (exists bool) {
	c.helper()
	c.on("get", kind, object, func(ctx context.Context, t target) error {
		_, err := t.Get(ctx, t.name, metav1.GetOptions{})
		exists = err == nil
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	return exists
}

// List returns the objects of a kind in all namespaces, by namespace and name.
func (c *Cluster) List(kind string) (objects []*unstructured.Unstructured) {
	c.helper()
	c.do("list "+kind, func(ctx context.Context) error {
		r, err := c.named(ctx, kind)
		if err != nil {
			return err
		}
		list, err := c.in(r, "").List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for i := range list.Items {
			objects = append(objects, &list.Items[i])
		}
		return nil
	})
	return objects
}

// Delete deletes an object, which must exist. It does not wait for finalizers.
func (c *Cluster) Delete(kind, object string) {
	c.helper()
	c.on("delete", kind, object, func(ctx context.Context, t target) error {
		return t.Delete(ctx, t.name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	})
}

// Patch edits an object as a person would, with a merge patch in YAML or JSON:
// null removes a field, and a list is replaced. An unknown field is a failure.
func (c *Cluster) Patch(kind, object, patch string) {
	c.helper()
	c.on("patch", kind, object, func(ctx context.Context, t target) error {
		fields, err := readFields(patch)
		if err != nil {
			return err
		}
		if _, ok := fields["status"]; ok && slices.Contains(t.kind.subresources, "status") {
			return errors.New("the server would ignore the status: use SetStatus")
		}
		return t.merge(ctx, fields)
	})
}

// SetStatus plays an object's controller: it merges fields, in YAML or JSON,
// into the status as [Cluster.Patch] would. Unless they say otherwise, it also
// brings status.observedGeneration up to date, if the kind has that field.
func (c *Cluster) SetStatus(kind, object, fields string) {
	c.helper()
	c.on("set the status of", kind, object, func(ctx context.Context, t target) error {
		status, err := readFields(fields)
		if err != nil {
			return err
		}
		var subresource []string
		if slices.Contains(t.kind.subresources, "status") {
			subresource = []string{"status"}
		}
		// With no subresource, this very write would raise the generation.
		if _, given := status["observedGeneration"]; !given && subresource != nil {
			live, err := t.Get(ctx, t.name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			status["observedGeneration"] = live.GetGeneration()
			err = t.merge(ctx, map[string]any{"status": status}, subresource...)
			if !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) {
				return err
			}
			delete(status, "observedGeneration")
		}
		return t.merge(ctx, map[string]any{"status": status}, subresource...)
	})
}

func (t target) merge(ctx context.Context, fields map[string]any, subresource ...string) error {
	patch, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	opts := metav1.PatchOptions{FieldManager: manager, FieldValidation: metav1.FieldValidationStrict}
	_, err = t.Patch(ctx, t.name, types.MergePatchType, patch, opts, subresource...)
	return err
}

func readFields(text string) (map[string]any, error) {
	if docs := yamldoc.Read("", []byte(text)); len(docs) == 1 {
		if fields, ok := docs[0].Value.(map[string]any); ok || docs[0].Err != nil {
			return fields, docs[0].Err
		}
	}
	return nil, errors.New(`want one YAML or JSON map, such as "{replicas: 2}"`)
}
