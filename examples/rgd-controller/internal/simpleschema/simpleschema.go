// Package simpleschema turns kro's SimpleSchema into the OpenAPI schema of a CRD.
package simpleschema

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apiext "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

const (
	// maxNesting bounds the lists and maps within one type, as in [][]string.
	maxNesting = 16
	// maxFields bounds the result, since types that use each other multiply when inlined.
	maxFields = 20_000
)

var errTooLarge = fmt.Errorf("the schema has more than %d fields once its types are inlined", maxFields)

// A field is a schema, and whether its parent requires it.
type field struct {
	apiext.JSONSchemaProps
	required bool
}

type converter struct {
	types    map[string]any
	within   []string // the named types being inlined
	fields   int
	problems []error
	reported map[string]bool
}

// Convert returns the schema of an object with the given fields, which may use
// the named types. The error has a line for each mistake, with its path.
func Convert(spec, types map[string]any) (apiext.JSONSchemaProps, error) {
	c := &converter{types: types, reported: map[string]bool{}}
	for _, name := range slices.Sorted(maps.Keys(types)) {
		if _, taken := builtin(name); taken {
			c.fail("types."+name, errors.New("a built-in type has this name"))
		} else {
			c.named("types", name)
		}
	}
	root := c.field("spec", spec)
	if c.fields > maxFields {
		return apiext.JSONSchemaProps{}, errTooLarge
	}
	return root.JSONSchemaProps, errors.Join(c.problems...)
}

// fail reports a mistake once, however often the type that has it is used.
func (c *converter) fail(path string, err error) {
	err = fmt.Errorf("%s: %w", path, err)
	if !c.reported[err.Error()] {
		c.reported[err.Error()] = true
		c.problems = append(c.problems, err)
	}
}

func (c *converter) field(path string, value any) field {
	c.fields++
	if c.fields > maxFields {
		return field{}
	}
	switch value := value.(type) {
	case map[string]any:
		return field{JSONSchemaProps: c.object(path, value)}
	case string:
		name, markers, marked := strings.Cut(value, "|")
		f := c.typed(path, strings.TrimSpace(name), 0)
		if marked && f.Type != "" {
			if err := f.mark(markers); err != nil {
				c.fail(path, err)
			}
		}
		return f
	}
	c.fail(path, errors.New(`expected a type such as "string | required=true", or a map of fields`))
	return field{}
}

func (c *converter) object(path string, fields map[string]any) apiext.JSONSchemaProps {
	object := apiext.JSONSchemaProps{Type: "object", Properties: map[string]apiext.JSONSchemaProps{}}
	hasDefault := false
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		f := c.field(path+"."+name, fields[name])
		object.Properties[name] = f.JSONSchemaProps
		hasDefault = hasDefault || f.Default != nil
		if f.required {
			object.Required = append(object.Required, name)
		}
	}
	// The server applies a field's default only if the object around it exists.
	if hasDefault && len(object.Required) == 0 {
		object.Default = &apiext.JSON{Raw: []byte("{}")}
	}
	return object
}

// typed returns a field with no Type if the name is wrong.
func (c *converter) typed(path, name string, depth int) field {
	if depth > maxNesting {
		c.fail(path, fmt.Errorf("the type nests more than %d deep", maxNesting))
		return field{}
	}
	if schema, found := builtin(name); found {
		return field{JSONSchemaProps: schema}
	}
	if rest, isList := strings.CutPrefix(name, "[]"); isList {
		item := c.typed(path, rest, depth+1).JSONSchemaProps
		return field{JSONSchemaProps: apiext.JSONSchemaProps{Type: "array", Items: &apiext.JSONSchemaPropsOrArray{Schema: &item}}}
	}
	if rest, isMap := strings.CutPrefix(name, "map[string]"); isMap {
		value := c.typed(path, rest, depth+1).JSONSchemaProps
		return field{JSONSchemaProps: apiext.JSONSchemaProps{Type: "object", AdditionalProperties: &apiext.JSONSchemaPropsOrBool{Allows: true, Schema: &value}}}
	}
	return c.named(path, name)
}

func (c *converter) named(path, name string) field {
	value, found := c.types[name]
	if !found {
		c.fail(path, fmt.Errorf("unknown type %q: expected string, integer, float, boolean, object, []T, map[string]T or a name from types", name))
		return field{}
	}
	if i := slices.Index(c.within, name); i >= 0 {
		c.fail(path, fmt.Errorf("the type contains itself: %s -> %s", strings.Join(c.within[i:], " -> "), name))
		return field{}
	}
	c.within = append(c.within, name)
	defer func() { c.within = c.within[:len(c.within)-1] }()
	return c.field("types."+name, value)
}

func builtin(name string) (apiext.JSONSchemaProps, bool) {
	switch name {
	case "string", "integer", "boolean":
		return apiext.JSONSchemaProps{Type: name}, true
	case "float":
		return apiext.JSONSchemaProps{Type: "number"}, true
	case "object":
		return apiext.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}, true
	}
	return apiext.JSONSchemaProps{}, false
}
