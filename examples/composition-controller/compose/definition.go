package compose

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apiext "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/bulkhead/bulkhead/graph"
)

// claimsAnnotation, on the CRD of a claim, is the kind of its composite.
const claimsAnnotation = "composition.bulkhead/claims"

// definition is all that is supported of a CompositeResourceDefinition's spec.
type definition struct {
	Group                 string                                `json:"group"`
	Names                 apiext.CustomResourceDefinitionNames  `json:"names"`
	ClaimNames            *apiext.CustomResourceDefinitionNames `json:"claimNames"`
	DefaultCompositionRef *struct {
		Name string `json:"name"`
	} `json:"defaultCompositionRef"`
	Versions []struct {
		Name                     string                                  `json:"name"`
		Served                   bool                                    `json:"served"`
		Referenceable            bool                                    `json:"referenceable"`
		Schema                   apiext.CustomResourceValidation         `json:"schema"`
		AdditionalPrinterColumns []apiext.CustomResourceColumnDefinition `json:"additionalPrinterColumns"`
	} `json:"versions"`
}

// definitionGraph makes a definition's CRDs. Claims depend on composites, so in a teardown they go first.
func definitionGraph(ctx context.Context) (*graph.Graph, error) {
	node := func(id string, scope apiext.ResourceScope, options ...graph.NodeOption) graph.Spec {
		return graph.Func(id, func(_ context.Context, object *unstructured.Unstructured, _ graph.Deps) (*apiext.CustomResourceDefinition, error) {
			var d definition
			if err := decodeSpec(object, &d); err != nil {
				return nil, err
			}
			return d.crd(scope)
		}, append(options, graph.WithPolicy(graph.Policy{DeleteContents: true}))...) // as in Crossplane, the instances go with their definition
	}
	scheme := runtime.NewScheme()
	if err := apiext.AddToScheme(scheme); err != nil {
		return nil, err
	}
	return graph.Compile(ctx, graph.Build(
		node("composites", apiext.ClusterScoped),
		node("claims", apiext.NamespaceScoped, graph.DependsOn("composites")),
	), graph.Options{Scheme: scheme})
}

// crd returns the CRD of the composite, or in a namespace that of the claim, if there is one.
func (d *definition) crd(scope apiext.ResourceScope) (*apiext.CustomResourceDefinition, error) {
	crd := &apiext.CustomResourceDefinition{Spec: apiext.CustomResourceDefinitionSpec{Group: d.Group, Names: d.Names, Scope: scope}}
	reference := apiext.JSONSchemaProps{Type: "object", Required: []string{"name"}, Properties: map[string]apiext.JSONSchemaProps{"name": {Type: "string"}}}
	if scope == apiext.NamespaceScoped {
		if d.ClaimNames == nil {
			return nil, nil
		}
		crd.Spec.Names = *d.ClaimNames
		metav1.SetMetaDataAnnotation(&crd.ObjectMeta, claimsAnnotation, d.Names.Kind)
	} else if d.DefaultCompositionRef != nil {
		// The server stores the default, so a composite keeps its Composition when the default changes.
		text, _ := json.Marshal(d.DefaultCompositionRef) // a string always marshals
		reference.Default = &apiext.JSON{Raw: text}
	}
	crd.Name = crd.Spec.Names.Plural + "." + d.Group

	open := apiext.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	for i, version := range d.Versions {
		root := version.Schema.OpenAPIV3Schema
		if root == nil || version.Referenceable && !version.Served {
			return nil, fmt.Errorf("spec.versions[%d]: it needs schema.openAPIV3Schema, and must be served if it is referenceable", i)
		}
		addField(root, reference, "spec", "compositionRef")
		addField(root, apiext.JSONSchemaProps{Type: "array", Items: &apiext.JSONSchemaPropsOrArray{Schema: &open}}, "status", "conditions")
		if scope == apiext.NamespaceScoped {
			addField(root, open, "status", "composite")
		}
		if !slices.Contains(root.Required, "spec") {
			root.Required = append(root.Required, "spec")
		}
		crd.Spec.Versions = append(crd.Spec.Versions, apiext.CustomResourceDefinitionVersion{
			Name: version.Name, Served: version.Served, Storage: version.Referenceable, Schema: &version.Schema,
			Subresources: &apiext.CustomResourceSubresources{Status: &apiext.CustomResourceSubresourceStatus{}},
			AdditionalPrinterColumns: append(version.AdditionalPrinterColumns,
				apiext.CustomResourceColumnDefinition{Name: "Ready", Type: "string", JSONPath: `.status.conditions[?(@.type=="Ready")].status`},
				apiext.CustomResourceColumnDefinition{Name: "Message", Type: "string", JSONPath: `.status.conditions[?(@.type=="Ready")].message`}),
		})
	}
	return crd, nil
}

func addField(object *apiext.JSONSchemaProps, field apiext.JSONSchemaProps, names ...string) {
	object.Type = "object"
	if object.Properties == nil {
		object.Properties = map[string]apiext.JSONSchemaProps{}
	}
	if len(names) > 1 {
		inner := object.Properties[names[0]]
		addField(&inner, field, names[1:]...)
		field = inner
	}
	object.Properties[names[0]] = field
}

// describe returns the kind that one of our CRDs stores, and the fields of its status.
func describe(object *unstructured.Unstructured) (kind schema.GroupVersionKind, statusFields []string, err error) {
	var crd apiext.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd); err != nil {
		return kind, nil, err
	}
	for _, version := range crd.Spec.Versions {
		if version.Storage && version.Schema != nil && version.Schema.OpenAPIV3Schema != nil {
			kind = schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind}
			return kind, slices.Sorted(maps.Keys(version.Schema.OpenAPIV3Schema.Properties["status"].Properties)), nil
		}
	}
	return kind, nil, errors.New("it has no stored version with a schema")
}
