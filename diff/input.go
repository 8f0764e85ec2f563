package diff

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/bulkhead/bulkhead/schemas"
)

// input is the part of two objects that an apply can affect.
type input struct {
	desired, live map[string]any // read-only below the top level
	unheeded      map[string]any // the rest of desired, which the server checks and then ignores
	kind          schema.GroupVersionKind
	schema        *schemas.Schema
	managedFields
}

func readInput(desired, live runtime.Object, opts Options) (in input, err error) {
	if in.desired, err = contentOf(desired); err != nil {
		return in, fmt.Errorf("desired: %w", err)
	}
	if in.desired == nil {
		return in, errors.New("desired is nil or empty")
	}
	if in.live, err = contentOf(live); err != nil {
		return in, fmt.Errorf("live: %w", err)
	}
	kinds := []schema.GroupVersionKind{kindOf(desired, in.desired), kindOf(live, in.live)}
	kind := opts.Kind
	if kind != nil {
		kinds = append(kinds, kind.GroupVersionKind)
	}
	for _, gvk := range kinds {
		if in.kind.Empty() {
			in.kind = gvk
		} else if !gvk.Empty() && gvk != in.kind {
			return in, fmt.Errorf("cannot compare %s %s with %s %s", in.kind.GroupVersion(), in.kind.Kind, gvk.GroupVersion(), gvk.Kind)
		}
	}
	if kind == nil || kind.Schema == nil {
		if builtin := builtinKind(in.kind); builtin != nil {
			kind = builtin
		}
	}
	if in.managedFields, err = readManagedFields(in.live, opts, in.kind.GroupVersion().String()); err != nil {
		return in, fmt.Errorf("live: metadata.managedFields: %w", err)
	}
	statusApart := in.statusWritten
	if kind != nil {
		in.schema = kind.Schema
		statusApart = kind.StatusSubresource || kind.Resource == "" && statusApart
	}
	in.narrow(opts.Subresource, statusApart)
	return in, nil
}

// narrow drops what the server would not take from the request.
func (in *input) narrow(subresource string, statusApart bool) {
	in.unheeded = map[string]any{}
	if status := in.desired["status"]; status != nil && statusApart && subresource == "" {
		in.unheeded["status"] = status
	}
	heeded := func(name string) bool {
		switch {
		case subresource != "":
			return name == subresource
		case name == "apiVersion", name == "kind":
			return in.live == nil
		}
		return name != "status" || !statusApart
	}
	for _, object := range []map[string]any{in.desired, in.live} {
		maps.DeleteFunc(object, func(name string, _ any) bool { return !heeded(name) })
	}

	metadata, ok := in.desired["metadata"].(map[string]any)
	if !ok {
		return
	}
	metadata = cloneFields(metadata)
	unheeded := map[string]any{}
	delete(metadata, "managedFields")
	names := []string{"uid", "resourceVersion", "generation", "selfLink", "creationTimestamp"}
	liveMetadata, _ := in.live["metadata"].(map[string]any)
	if namespace := metadata["namespace"]; namespace == nil || namespace == "" || in.live != nil && liveMetadata["namespace"] == nil {
		names = append(names, "namespace")
	}
	for _, name := range names {
		if value := metadata[name]; value != nil {
			unheeded[name] = value
		}
		delete(metadata, name)
	}
	in.desired["metadata"], in.unheeded["metadata"] = metadata, unheeded
}

func builtinKind(gvk schema.GroupVersionKind) *schemas.Kind {
	kind, _ := schemas.Builtin().Kind(context.Background(), gvk) // the only error is "not found"
	return kind
}

// metadataSchema is the one part that is known of every kind.
func metadataSchema() *schemas.Schema {
	return builtinKind(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}).Schema.Fields["metadata"]
}

// kindOf also knows typed built-in objects, whose TypeMeta is often empty.
func kindOf(object runtime.Object, content map[string]any) schema.GroupVersionKind {
	apiVersion, _ := content["apiVersion"].(string)
	kind, _ := content["kind"].(string)
	if content != nil && kind == "" {
		if kinds, _, err := scheme.Scheme.ObjectKinds(object); err == nil {
			return kinds[0]
		}
	}
	if apiVersion == "" || kind == "" {
		return schema.GroupVersionKind{}
	}
	return schema.FromAPIVersionAndKind(apiVersion, kind)
}

// contentOf returns a shallow copy of an object's JSON data, or nil for no object.
func contentOf(object runtime.Object) (map[string]any, error) {
	data, err := toJSON(object)
	if err != nil || data == nil {
		return nil, err
	}
	content, ok := data.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("%T is not a JSON object", object)
	}
	if len(content) == 0 {
		return nil, nil
	}
	return cloneFields(content), nil
}

// maxDepth is far beyond any real object, and stops a cyclic one.
const maxDepth = 1000

var (
	errTooDeep = fmt.Errorf("nested more than %d levels deep", maxDepth)
	errNotJSON = errors.New("not plain JSON data")
)

// toJSON returns value as nil, bool, int64, float64, string, []any and
// map[string]any. It copies only what is not in that form yet.
func toJSON(value any) (any, error) {
	if v := reflect.ValueOf(value); v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, nil
	}
	if object, ok := value.(runtime.Unstructured); ok {
		value = object.UnstructuredContent()
	}
	if err := checkJSON(value, 0); !errors.Is(err, errNotJSON) {
		return value, err
	}
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var data any
	if err := utiljson.Unmarshal(text, &data); err != nil {
		return nil, err
	}
	return data, checkJSON(data, 0)
}

func checkJSON(value any, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	switch value := value.(type) {
	case nil, bool, int64, float64, string:
		return nil
	case []any:
		if value == nil {
			return errNotJSON // it is sent as null
		}
		for _, item := range value {
			if err := checkJSON(item, depth+1); err != nil {
				return err
			}
		}
		return nil
	case map[string]any:
		if value == nil {
			return errNotJSON
		}
		for _, item := range value {
			if err := checkJSON(item, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	return errNotJSON
}
