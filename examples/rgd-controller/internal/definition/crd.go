package definition

import (
	"cmp"
	"strings"

	apiext "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/conditions"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/schemas"
)

type properties = map[string]apiext.JSONSchemaProps

// newCRD returns the CRD without the schema of its status, which follows from the graph.
func newCRD(s Schema, spec apiext.JSONSchemaProps) *apiext.CustomResourceDefinition {
	columns := s.Columns
	if len(columns) == 0 {
		columns = []apiext.CustomResourceColumnDefinition{
			{Name: "State", Type: "string", JSONPath: ".status.state"},
			{Name: "Ready", Type: "string", JSONPath: `.status.conditions[?(@.type=="Ready")].status`},
			{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"},
		}
	}
	root := object(properties{"apiVersion": {Type: "string"}, "kind": {Type: "string"}, "metadata": {Type: "object"}, "spec": spec})
	return &apiext.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiext.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: s.crdName(), Labels: s.Metadata.Labels, Annotations: s.Metadata.Annotations},
		Spec: apiext.CustomResourceDefinitionSpec{
			Group: s.kind().Group,
			Scope: cmp.Or(s.Scope, apiext.NamespaceScoped),
			Names: apiext.CustomResourceDefinitionNames{
				Kind: s.Kind, ListKind: s.Kind + "List", Plural: s.plural(), Singular: strings.ToLower(s.Kind),
				ShortNames: s.ShortNames, Categories: s.Categories,
			},
			Versions: []apiext.CustomResourceDefinitionVersion{{
				Name: s.APIVersion, Served: true, Storage: true,
				Schema:                   &apiext.CustomResourceValidation{OpenAPIV3Schema: &root},
				Subresources:             &apiext.CustomResourceSubresources{Status: &apiext.CustomResourceSubresourceStatus{}},
				AdditionalPrinterColumns: columns,
			}},
		},
	}
}

func object(fields properties) apiext.JSONSchemaProps {
	return apiext.JSONSchemaProps{Type: "object", Properties: fields}
}

func listOf(item apiext.JSONSchemaProps) apiext.JSONSchemaProps {
	return apiext.JSONSchemaProps{Type: "array", Items: &apiext.JSONSchemaPropsOrArray{Schema: &item}}
}

func statusSchema(outputs []graph.OutputInfo) apiext.JSONSchemaProps {
	text := apiext.JSONSchemaProps{Type: "string"}
	status := object(properties{"state": text, "conditions": listOf(object(properties{
		"type": text, "status": text, "reason": text, "message": text, "lastTransitionTime": text, "observedGeneration": {Type: "integer"},
	}))})
	for _, output := range outputs {
		if conditions.IsOutput(output.Path) {
			continue
		}
		fields, last := status.Properties, len(output.Path)-1
		for _, name := range output.Path[1:last] {
			if fields[name].Properties == nil {
				fields[name] = object(properties{})
			}
			fields = fields[name].Properties
		}
		fields[output.Path[last]] = openAPI(output.Schema)
	}
	return status
}

// openAPI spells out an inferred type, which the graph has cut where it recurs.
func openAPI(s *schemas.Schema) apiext.JSONSchemaProps {
	if s == nil || s.Type == schemas.Any || s.Type == "" {
		return apiext.JSONSchemaProps{XPreserveUnknownFields: new(true), Nullable: true}
	}
	out := apiext.JSONSchemaProps{Type: string(s.Type)}
	switch s.Type {
	case schemas.IntOrString:
		out = apiext.JSONSchemaProps{XIntOrString: true}
	case schemas.List:
		out = listOf(openAPI(s.Elem))
	case schemas.Map:
		out.Type, out.AdditionalProperties = "object", &apiext.JSONSchemaPropsOrBool{Allows: true, Schema: new(openAPI(s.Elem))}
	case schemas.Object:
		out.Properties = properties{}
		for name, field := range s.Fields {
			out.Properties[name] = openAPI(field)
		}
		if s.Open {
			out.XPreserveUnknownFields = new(true)
		}
	case schemas.String:
		if s.Format == "date-time" {
			out.Format = s.Format
		}
	}
	out.Nullable = s.Nullable
	return out
}
