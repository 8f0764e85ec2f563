// Package object has the identity of Kubernetes objects, and helpers for them as JSON data.
package object

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/rawjson"
)

// Older reports whether resourceVersion a is known to precede b.
func Older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// AtMost reports whether resourceVersion a is known to be b or to precede it.
func AtMost(a, b string) bool { return a == b || Older(a, b) }

// EqualBut reports whether two versions of an object differ only in their status,
// in the server's bookkeeping, and in the given fields of their metadata.
func EqualBut(a, b *unstructured.Unstructured, fields ...string) bool {
	rest := func(object *unstructured.Unstructured) map[string]any {
		content, metadata := WithMetadata(object.Object)
		delete(content, "status")
		for _, field := range append(fields, "resourceVersion", "managedFields") {
			delete(metadata, field)
		}
		return content
	}
	return reflect.DeepEqual(rest(a), rest(b))
}

// Map returns the map at a path without copying it, or nil.
func Map(object map[string]any, path ...string) map[string]any {
	for _, key := range path {
		object, _ = object[key].(map[string]any)
	}
	return object
}

// Label returns one label without copying the others.
func Label(object *unstructured.Unstructured, key string) string {
	value, _ := Map(object.Object, "metadata", "labels")[key].(string)
	return value
}

// Annotation returns one annotation without copying the others.
func Annotation(object *unstructured.Unstructured, key string) string {
	value, _ := Map(object.Object, "metadata", "annotations")[key].(string)
	return value
}

// Terminating reports whether an object is being deleted.
func Terminating(object *unstructured.Unstructured) bool {
	return Map(object.Object, "metadata")["deletionTimestamp"] != nil
}

// Copy is a deep copy that takes plain Go values too, such as an int.
func Copy(object map[string]any) (copied map[string]any, err error) {
	data, err := rawjson.Marshal(object)
	if err != nil {
		return nil, err
	}
	copied, _ = rawjson.Text(data).Value().(map[string]any)
	return copied, nil
}

// Digest is a short hash. It is part of the stored format.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// Sum is a Digest for what is kept only in memory.
func Sum(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}

// DigestJSON is the Digest of values that came from JSON.
func DigestJSON(values ...any) string {
	data, _ := rawjson.Marshal(values) // so they marshal
	return Digest(data)
}

// WithMetadata returns a copy of object whose metadata may be edited at its top level.
func WithMetadata(object map[string]any) (copied, metadata map[string]any) {
	copied = maps.Clone(object)
	metadata = map[string]any{}
	maps.Copy(metadata, Map(object, "metadata"))
	copied["metadata"] = metadata
	return copied, metadata
}

// CheckName refuses a namespace or a name that could not be one segment of a URL.
func CheckName(namespace, name string) error {
	if name == "" {
		return errors.New("metadata.name is required; a generated name could not be found again")
	}
	if name == "." || name == ".." {
		return fmt.Errorf("metadata.name may not be '%s'", name)
	}
	if i := strings.IndexAny(name, "/%"); i >= 0 {
		return fmt.Errorf("metadata.name may not contain '%c'", name[i])
	}
	return CheckNamespace(namespace)
}

// CheckNamespace refuses what is neither empty nor a namespace's name.
func CheckNamespace(namespace string) error {
	if namespace == "" {
		return nil
	}
	if problems := content.IsDNS1123Label(namespace); len(problems) > 0 {
		return fmt.Errorf("metadata.namespace: %s", strings.Join(problems, "; "))
	}
	return nil
}

// CheckPropagation refuses what is neither empty nor a way to delete.
func CheckPropagation(how metav1.DeletionPropagation) error {
	switch how {
	case "", metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan:
		return nil
	}
	return fmt.Errorf("expected Background, Foreground or Orphan, not %q", how)
}

// Unstructured returns an object as JSON data, with its kind. An unstructured
// object is not copied.
func Unstructured(object runtime.Object, scheme *runtime.Scheme) (*unstructured.Unstructured, error) {
	if value := reflect.ValueOf(object); object == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return nil, errors.New("the object is nil")
	}
	if u, ok := object.(*unstructured.Unstructured); ok {
		if kind := u.GroupVersionKind(); kind.Kind == "" || kind.Version == "" {
			return nil, errors.New("apiVersion and kind are required")
		}
		return u, nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	u := &unstructured.Unstructured{Object: content}
	if u.GetKind() == "" || u.GetAPIVersion() == "" {
		kinds, _, err := scheme.ObjectKinds(object)
		if err != nil {
			return nil, fmt.Errorf("%T has no apiVersion and kind, and is not in Options.Scheme", object)
		}
		u.SetGroupVersionKind(kinds[0])
	}
	return u, nil
}

// Like returns content in the Go type of model.
func Like(model runtime.Object, content *unstructured.Unstructured) (runtime.Object, error) {
	t := reflect.TypeOf(model)
	if _, untyped := model.(runtime.Unstructured); untyped || t.Kind() != reflect.Pointer {
		return content, nil
	}
	typed := reflect.New(t.Elem()).Interface().(runtime.Object)
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(content.Object, typed)
}

// WithoutMarks hides our bookkeeping on a parent. A template that copies the
// parent's labels would else change its child once the inventory is written.
func WithoutMarks(parent *unstructured.Unstructured) *unstructured.Unstructured {
	if Map(parent.Object, "metadata") == nil {
		return parent
	}
	content, metadata := WithMetadata(parent.Object)
	delete(metadata, "managedFields")
	for _, key := range []string{"labels", "annotations"} {
		entries := marks.Without(Map(metadata, key))
		metadata[key] = entries
		if len(entries) == 0 {
			delete(metadata, key)
		}
	}
	return &unstructured.Unstructured{Object: content}
}

// IsOwnedBy reports whether an object has an owner reference to a uid.
func IsOwnedBy(object *unstructured.Unstructured, owner types.UID) bool {
	owners, _ := Map(object.Object, "metadata")["ownerReferences"].([]any)
	return slices.ContainsFunc(owners, func(item any) bool {
		reference, _ := item.(map[string]any)
		return reference["uid"] == string(owner)
	})
}
