package kind

import (
	stdjson "encoding/json"
	"slices"

	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/bulkhead/bulkhead/schemas"
)

const kindExtension = "x-kubernetes-group-version-kind"

// OpenAPI returns the OpenAPI v3 document of some kinds: their schemas, and no paths.
func OpenAPI(kinds []*Kind) any {
	models := map[string]stdjson.RawMessage{}
	for _, k := range kinds {
		k.publishOnce.Do(k.publish)
		models[modelName(k.GroupVersionKind)] = k.published
	}
	return map[string]any{
		"openapi": "3.0.0", "info": map[string]string{"title": "clustertest", "version": "unversioned"},
		"paths": map[string]any{}, "components": map[string]any{"schemas": models},
	}
}

func (k *Kind) publish() {
	model := k.schema
	if !k.Custom {
		model = publish(describe(k.GroupVersionKind).Schema, nil)
		identify(model, k.GroupVersionKind)
	}
	k.published, _ = json.Marshal(model) // it came from JSON, or from plain Go values
}

func modelName(gvk schema.GroupVersionKind) string {
	return gvk.Group + "." + gvk.Version + "." + gvk.Kind
}

func identify(s *spec.Schema, gvk schema.GroupVersionKind) {
	s.AddExtension(kindExtension, []any{map[string]any{"group": gvk.Group, "version": gvk.Version, "kind": gvk.Kind}})
}

func typeConverter(versions map[schema.GroupVersionKind]*extv1.JSONSchemaProps) (managedfields.TypeConverter, error) {
	models := map[string]*spec.Schema{}
	for gvk, declared := range versions {
		var err error
		if models[modelName(gvk)], err = resourceSchema(gvk, declared); err != nil {
			return nil, err
		}
	}
	return managedfields.NewTypeConverter(models, false)
}

// resourceSchema is a CRD's schema with the fields that every object has.
func resourceSchema(gvk schema.GroupVersionKind, declared *extv1.JSONSchemaProps) (*spec.Schema, error) {
	data, err := json.Marshal(declared)
	if err != nil {
		return nil, err
	}
	root := &spec.Schema{}
	if err := json.Unmarshal(data, root); err != nil {
		return nil, err
	}
	identify(root, gvk)
	metadata := publish(describe(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}).Schema.Fields["metadata"], nil)
	visit(root, func(s *spec.Schema) {
		if s.Default != nil { // whole numbers were read as float64
			data, _ := json.Marshal(s.Default)
			_ = json.Unmarshal(data, &s.Default)
		}
		if isResource(s) {
			s.SetProperty("apiVersion", *spec.StringProperty()).SetProperty("kind", *spec.StringProperty()).SetProperty("metadata", *metadata)
		}
	})
	return root, nil
}

// visit calls do on each schema below s, and then on s.
func visit(s *spec.Schema, do func(*spec.Schema)) {
	for name, property := range s.Properties {
		visit(&property, do)
		s.Properties[name] = property
	}
	if s.Items != nil && s.Items.Schema != nil {
		visit(s.Items.Schema, do)
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		visit(s.AdditionalProperties.Schema, do)
	}
	do(s)
}

// publish spells the schema of a Go type in OpenAPI, cutting it where it recurs.
func publish(s *schemas.Schema, above []string) *spec.Schema {
	out := &spec.Schema{}
	if s == nil || s.Type == schemas.Any || s.Name != "" && slices.Contains(above, s.Name) {
		out.AddExtension("x-kubernetes-preserve-unknown-fields", true)
		return out
	}
	switch s.Type {
	case schemas.IntOrString:
		out.AddExtension("x-kubernetes-int-or-string", true)
	case schemas.List:
		out = spec.ArrayProperty(publish(s.Elem, above))
		if len(s.ListKeys) > 0 {
			var keys []any
			for _, key := range s.ListKeys {
				keys = append(keys, key)
			}
			out.AddExtension("x-kubernetes-list-type", "map")
			out.AddExtension("x-kubernetes-list-map-keys", keys)
		} else if s.Merge == schemas.Granular {
			out.AddExtension("x-kubernetes-list-type", "set")
		}
	case schemas.Map:
		out = spec.MapProperty(publish(s.Elem, above))
	default:
		out.Typed(string(s.Type), s.Format)
		for name, field := range s.Fields {
			out.SetProperty(name, *publish(field, append(slices.Clip(above), s.Name)))
		}
	}
	if s.Merge == schemas.Atomic && s.Type != schemas.List {
		out.AddExtension("x-kubernetes-map-type", "atomic")
	}
	return out
}
