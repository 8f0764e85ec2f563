package schemas

import (
	"bytes"
	"encoding/json"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// openAPISchema is the part of an OpenAPI v3 schema that a Schema keeps.
type openAPISchema struct {
	Ref        string                    `json:"$ref"`
	AllOf      []*openAPISchema          `json:"allOf"`
	Type       string                    `json:"type"`
	Format     string                    `json:"format"`
	Nullable   bool                      `json:"nullable"`
	Default    json.RawMessage           `json:"default"`
	Properties map[string]*openAPISchema `json:"properties"`
	Additional *additionalProperties     `json:"additionalProperties"`
	Items      *openAPISchema            `json:"items"`

	Kinds           []schema.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
	PreserveUnknown bool                      `json:"x-kubernetes-preserve-unknown-fields"`
	Embedded        bool                      `json:"x-kubernetes-embedded-resource"`
	IntOrString     bool                      `json:"x-kubernetes-int-or-string"`
	MapType         string                    `json:"x-kubernetes-map-type"`
	ListType        string                    `json:"x-kubernetes-list-type"`
	ListKeys        []string                  `json:"x-kubernetes-list-map-keys"`
	PatchStrategy   string                    `json:"x-kubernetes-patch-strategy"`
	PatchKey        string                    `json:"x-kubernetes-patch-merge-key"`
}

// additionalProperties is a schema or a boolean.
type additionalProperties struct {
	forbidden bool
	schema    *openAPISchema
}

func (a *additionalProperties) UnmarshalJSON(data []byte) error {
	a.forbidden = bytes.Equal(data, []byte("false"))
	if a.forbidden || bytes.Equal(data, []byte("true")) {
		return nil
	}
	return json.Unmarshal(data, &a.schema)
}

// A converter turns the OpenAPI schemas of one document into Schemas.
type converter struct {
	definitions map[string]*openAPISchema
	converted   map[string]*Schema
}

// convert returns a new Schema, which shares Fields with what it refers to.
func (c *converter) convert(in *openAPISchema) *Schema {
	s := &Schema{}
	c.fill(s, in)
	return s
}

func (c *converter) fill(s *Schema, in *openAPISchema) {
	if in == nil {
		in = &openAPISchema{}
	}
	if ref := in.reference(); ref != "" {
		*s = *c.definition(ref)
	} else {
		c.shape(s, in)
	}
	if in.MapType != "" {
		s.Merge = Merge(in.MapType)
	}
	s.Nullable = in.Nullable
	if len(in.Default) > 0 {
		_ = utiljson.Unmarshal(in.Default, &s.Default) // it has been parsed once already
	}
}

func (in *openAPISchema) reference() string {
	if len(in.AllOf) == 1 && in.AllOf[0] != nil && in.Ref == "" {
		return in.AllOf[0].Ref
	}
	return in.Ref
}

func (c *converter) definition(ref string) *Schema {
	name := strings.TrimPrefix(ref, "#/components/schemas/")
	if s := c.converted[name]; s != nil {
		return s
	}
	if name == "io.k8s.apimachinery.pkg.api.resource.Quantity" {
		return &Schema{Type: IntOrString, Format: "quantity"}
	}
	if c.converted == nil {
		c.converted = map[string]*Schema{}
	}
	s := &Schema{Type: Any}
	c.converted[name] = s
	c.fill(s, c.definitions[name])
	return s
}

// shape sets what a reference copies before it descends, since the descent may come back here.
func (c *converter) shape(s *Schema, in *openAPISchema) {
	s.Format = in.Format
	switch {
	case in.IntOrString, in.Format == "int-or-string":
		s.Type, s.Format = IntOrString, ""
	case in.Type == "string", in.Type == "integer", in.Type == "number", in.Type == "boolean":
		s.Type = Type(in.Type)
	case in.Type == "array":
		s.Type, s.Elem = List, &Schema{}
		s.Merge, s.ListKeys = in.listMerge()
		c.fill(s.Elem, in.Items)
	case in.Additional != nil && !in.Additional.forbidden && len(in.Properties) == 0 && !in.Embedded:
		s.Type, s.Merge, s.Elem = Map, Granular, &Schema{}
		c.fill(s.Elem, in.Additional.schema)
	case in.Type == "object", len(in.Properties) > 0:
		s.Type, s.Merge, s.Fields = Object, Granular, make(map[string]*Schema, len(in.Properties))
		s.Open = in.PreserveUnknown || in.Additional != nil && !in.Additional.forbidden
		for name, property := range in.Properties {
			s.Fields[name] = c.convert(property)
		}
		if in.Embedded {
			addObjectFields(s.Fields)
		}
	default:
		s.Type, s.Merge = Any, Granular
	}
}

func (in *openAPISchema) listMerge() (Merge, []string) {
	switch {
	case in.ListType == "map":
		return Granular, in.ListKeys
	case in.ListType == "set":
		return Granular, nil
	case in.ListType != "" || !strings.Contains(in.PatchStrategy, "merge"):
		return Atomic, nil
	case in.PatchKey != "":
		return Granular, []string{in.PatchKey}
	}
	return Granular, nil
}

// An overlay adds what only Go types know to a server's schema of a built-in kind.
// The server still decides which fields exist and how they merge.
type overlay map[*Schema]*Schema

func (o overlay) apply(served, goType *Schema) *Schema {
	if served == nil || goType == nil {
		return served
	}
	if done := o[served]; done != nil {
		return done
	}
	if goType.Type == Any && (served.Type == Any || len(served.Fields) == 0) {
		return goType // OpenAPI cannot describe a type that marshals itself
	}
	s := *served
	o[served] = &s
	s.Name, s.Storage, s.Default = goType.Name, goType.Storage, goType.Default
	if goType.Format != "" {
		s.Format = goType.Format
	}
	s.Elem = o.apply(served.Elem, goType.Elem)
	s.Fields = maps.Clone(served.Fields)
	for name, field := range served.Fields {
		s.Fields[name] = o.apply(field, goType.Fields[name])
	}
	return &s
}
