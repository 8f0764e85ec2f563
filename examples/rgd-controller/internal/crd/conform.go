package crd

import (
	apiext "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Conform makes an instance's spec what the server would return under a generated CRD: with its defaults, and without the fields that it lacks.
func Conform(instance *unstructured.Unstructured, crd *apiext.CustomResourceDefinition) {
	spec := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
	conformField(instance.Object, "spec", &spec)
}

func conformField(fields map[string]any, name string, s *apiext.JSONSchemaProps) {
	var fallback any
	if fields[name] == nil && s.Default != nil && kjson.Unmarshal(s.Default.Raw, &fallback) == nil {
		fields[name] = fallback
	}
	conform(fields[name], s)
}

func conform(value any, s *apiext.JSONSchemaProps) {
	switch value := value.(type) {
	case []any:
		for i := 0; s.Items != nil && s.Items.Schema != nil && i < len(value); i++ {
			conform(value[i], s.Items.Schema)
		}
	case map[string]any:
		for name, field := range value {
			if _, declared := s.Properties[name]; !declared && s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
				conform(field, s.AdditionalProperties.Schema)
			} else if !declared && s.AdditionalProperties == nil && (s.XPreserveUnknownFields == nil || !*s.XPreserveUnknownFields) {
				delete(value, name)
			}
		}
		for name, field := range s.Properties {
			conformField(value, name, &field)
		}
	}
}
