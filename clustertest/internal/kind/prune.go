package kind

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// pruner prunes and defaults the values of a custom resource.
type pruner struct {
	keepNulls bool // for validation to refuse, as after an apply
	unknown   []string
}

func (p *pruner) conform(value any, s *spec.Schema, path string) {
	switch value := value.(type) {
	case []any:
		if s.Items != nil && s.Items.Schema != nil {
			for i, item := range value {
				p.conform(item, s.Items.Schema, fmt.Sprintf("%s[%d]", path, i))
			}
		}
	case map[string]any:
		for name, property := range s.Properties {
			if current, set := value[name]; property.Default != nil && (!set || current == nil && !property.Nullable) {
				value[name] = runtime.DeepCopyJSONValue(property.Default)
			}
		}
		open := flag(s, "x-kubernetes-preserve-unknown-fields") || s.AdditionalProperties != nil
		for _, name := range slices.Sorted(maps.Keys(value)) {
			child := strings.TrimPrefix(path+"."+name, ".")
			switch property := property(s, name); {
			case isResource(s) && (name == "apiVersion" || name == "kind" || name == "metadata"):
			case property == nil && !open:
				p.unknown = append(p.unknown, fmt.Sprintf("unknown field %q", child))
				delete(value, name)
			case property == nil:
			case value[name] == nil && !property.Nullable && !p.keepNulls:
				delete(value, name)
			default:
				p.conform(value[name], property, child)
			}
		}
	}
}

// property is the schema of a field or of a map's value, or nil.
func property(s *spec.Schema, name string) *spec.Schema {
	if named, ok := s.Properties[name]; ok {
		return &named
	}
	if s.AdditionalProperties != nil {
		return s.AdditionalProperties.Schema
	}
	return nil
}

func flag(s *spec.Schema, name string) bool {
	set, _ := s.Extensions.GetBool(name)
	return set
}

func isResource(s *spec.Schema) bool {
	return flag(s, "x-kubernetes-embedded-resource") || s.Extensions[kindExtension] != nil
}
