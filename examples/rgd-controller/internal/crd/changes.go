package crd

import (
	"fmt"
	"maps"
	"slices"

	apiext "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Changes is what a new schema means for the instances that are stored.
type Changes struct {
	// Losses would drop data, or leave it unreadable.
	Losses []string
	// Tightenings keep the data, but refuse some values from now on.
	Tightenings []string
}

// Compare looks at the spec only, since a status is computed again.
func Compare(live, wanted *apiext.CustomResourceDefinition) Changes {
	var c Changes
	next := wanted.Spec.Versions[0]
	if live.Spec.Scope != wanted.Spec.Scope {
		c.lose("scope", fmt.Sprintf("changes from %s to %s", live.Spec.Scope, wanted.Spec.Scope))
	}
	for _, version := range live.Spec.Versions {
		if version.Name != next.Name {
			c.lose("version "+version.Name, "is removed")
		} else if version.Schema != nil && version.Schema.OpenAPIV3Schema != nil {
			c.compare("spec", version.Schema.OpenAPIV3Schema.Properties["spec"], next.Schema.OpenAPIV3Schema.Properties["spec"])
		}
	}
	return c
}

func (c *Changes) lose(path, what string) { c.Losses = append(c.Losses, path+" "+what) }

func (c *Changes) compare(path string, old, next apiext.JSONSchemaProps) {
	from, to := shapeOf(old), shapeOf(next)
	switch {
	case from == to, from == "integer" && to == "float":
	case old.Type == "object" && to == freeForm:
		return
	default:
		c.lose(path, fmt.Sprintf("changes from %s to %s", from, to))
		return
	}
	c.compareRules(path, old, next)
	for _, name := range slices.Sorted(maps.Keys(old.Properties)) {
		if field, kept := next.Properties[name]; kept {
			c.compare(path+"."+name, old.Properties[name], field)
		} else {
			c.lose(path+"."+name, "is removed")
		}
	}
	if before, after := elementOf(old), elementOf(next); before != nil && after != nil {
		c.compare(path+"[*]", *before, *after)
	}
}

const freeForm = "a free-form object"

func shapeOf(s apiext.JSONSchemaProps) string {
	switch {
	case s.Type == "number":
		return "float"
	case s.Type == "array":
		return "a list"
	case s.Type != "object":
		return s.Type
	case s.AdditionalProperties != nil:
		return "a map"
	case s.XPreserveUnknownFields != nil && *s.XPreserveUnknownFields:
		return freeForm
	}
	return "an object with fields"
}

func elementOf(s apiext.JSONSchemaProps) *apiext.JSONSchemaProps {
	if s.Items != nil {
		return s.Items.Schema
	}
	if s.AdditionalProperties != nil {
		return s.AdditionalProperties.Schema
	}
	return nil
}

func (c *Changes) compareRules(path string, old, next apiext.JSONSchemaProps) {
	warnIf := func(tighter bool, what string) {
		if tighter {
			c.Tightenings = append(c.Tightenings, path+what)
		}
	}
	for _, name := range next.Required {
		wasOptional := !slices.Contains(old.Required, name) || old.Properties[name].Default != nil
		warnIf(wasOptional && next.Properties[name].Default == nil, "."+name+" is now required")
	}
	warnIf(raised(old.Minimum, next.Minimum) || raised(old.MinLength, next.MinLength) || raised(old.MinItems, next.MinItems), " has a higher minimum")
	warnIf(lowered(old.Maximum, next.Maximum) || lowered(old.MaxLength, next.MaxLength) || lowered(old.MaxItems, next.MaxItems), " has a lower maximum")
	warnIf(next.Pattern != "" && next.Pattern != old.Pattern, " has a new pattern")
	warnIf(len(next.Enum) > 0 && (len(old.Enum) == 0 || !subset(old.Enum, next.Enum)), " allows fewer values")
	warnIf(!subset(next.XValidations, old.XValidations), " has a new validation rule")
	isUnique := next.XListType != nil && *next.XListType != "atomic"
	warnIf(isUnique && (!sameJSON(old.XListType, next.XListType) || !subset(old.XListMapKeys, next.XListMapKeys)), " must now have unique items")
}

func raised[T int64 | float64](old, next *T) bool { return next != nil && (old == nil || *next > *old) }
func lowered[T int64 | float64](old, next *T) bool {
	return next != nil && (old == nil || *next < *old)
}

func subset[T any](part, whole []T) bool {
	return !slices.ContainsFunc(part, func(a T) bool {
		return !slices.ContainsFunc(whole, func(b T) bool { return sameJSON(a, b) })
	})
}

// Defaults returns the JSON of each default in a CRD, by its path.
func Defaults(crd *apiext.CustomResourceDefinition) map[string]string {
	found := map[string]string{}
	var visit func(path string, s *apiext.JSONSchemaProps)
	visit = func(path string, s *apiext.JSONSchemaProps) {
		if s == nil {
			return
		}
		if s.Default != nil {
			found[path] = string(s.Default.Raw)
		}
		for name, field := range s.Properties {
			visit(path+"."+name, &field)
		}
		visit(path+"[*]", elementOf(*s))
	}
	for _, version := range crd.Spec.Versions {
		if version.Schema != nil {
			visit(version.Name, version.Schema.OpenAPIV3Schema)
		}
	}
	return found
}
