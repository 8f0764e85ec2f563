package diff

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/bulkhead/bulkhead/internal/fieldset"
	"github.com/bulkhead/bulkhead/internal/ssa"
)

// readInput returns the apply that two objects stand for, and their kind.
func readInput(desired, live runtime.Object, opts Options) (request *ssa.Request, kind schema.GroupVersionKind, err error) {
	want, err := contentOf(desired)
	if err != nil {
		return nil, kind, fmt.Errorf("desired: %w", err)
	}
	if want == nil {
		return nil, kind, errors.New("desired is nil or empty")
	}
	have, err := contentOf(live)
	if err != nil {
		return nil, kind, fmt.Errorf("live: %w", err)
	}
	kinds := []schema.GroupVersionKind{kindOf(desired, want), kindOf(live, have)}
	if opts.Kind != nil {
		kinds = append(kinds, opts.Kind.GroupVersionKind)
	}
	for _, gvk := range kinds {
		if kind.Empty() {
			kind = gvk
		} else if !gvk.Empty() && gvk != kind {
			return nil, kind, fmt.Errorf("cannot compare %s %s with %s %s", kind.GroupVersion(), kind.Kind, gvk.GroupVersion(), gvk.Kind)
		}
	}
	manager := fieldset.Manager{Name: opts.Manager, Operation: fieldset.Apply, Subresource: opts.Subresource}
	if request, err = ssa.NewRequest(want, have, manager, kind, opts.Kind); err != nil {
		return nil, kind, fmt.Errorf("live: %w", err)
	}
	return request, kind, nil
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

// contentOf returns an object's JSON data, or nil for no object.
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
	return content, nil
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
