package ssa

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v4/value"

	"github.com/bulkhead/bulkhead/internal/fieldset"
	"github.com/bulkhead/bulkhead/schemas"
)

// A Shape is what is known of one place in an object. Where the schema is
// silent, the way that managedFields records the place tells how it merges.
type Shape struct {
	Schema *schemas.Schema
	// Ours is what the applying manager owns, and Theirs what all others do.
	Ours, Theirs fieldset.Set
	isRoot       bool
}

// Field returns the shape of a field or map key.
func (s Shape) Field(name string) Shape {
	child := Shape{Ours: s.Ours.Field(name), Theirs: s.Theirs.Field(name)}
	switch {
	case s.Schema == nil:
		if s.isRoot && name == "metadata" { // the one part that is known of every kind
			child.Schema = builtinKind(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}).Schema.Fields[name]
		}
	case s.Is(schemas.Map):
		child.Schema = s.Schema.Elem
	case s.Declares(name):
		child.Schema = s.Schema.Fields[name]
	case s.Schema.Open, s.Is(schemas.Any) && s.Schema.Fields == nil:
		child.Schema = &schemas.Schema{Type: schemas.Any, Merge: s.Schema.Merge}
	}
	return child
}

// Item returns the shape of a list item. In an atomic list, its step is the zero one.
func (s Shape) Item(step fieldset.Step) Shape {
	child := Shape{Ours: s.Ours.At(step), Theirs: s.Theirs.At(step)}
	if s.Is(schemas.List) {
		child.Schema = s.Schema.Elem
	} else if s.Is(schemas.Any) {
		child.Schema = s.Schema
	}
	return child
}

// Owners returns what anyone owns.
func (s Shape) Owners() fieldset.Set { return slices.Concat(s.Ours, s.Theirs) }

// Is reports whether the schema gives this type.
func (s Shape) Is(t schemas.Type) bool { return s.Schema != nil && s.Schema.Type == t }

// Declares reports whether name is a field of a struct, as opposed to a map key.
func (s Shape) Declares(name string) bool { return s.Schema != nil && s.Schema.Fields[name] != nil }

// Inferred reports whether the schema does not say how the place merges.
func (s Shape) Inferred() bool { return s.Schema == nil || s.Schema.Merge == "" }

// AtomicMap reports whether an object is replaced as a whole. An empty one is recorded like that in any case.
func (s Shape) AtomicMap(hasFields bool) bool {
	if s.Inferred() {
		return !s.isRoot && hasFields && s.Owners().IsLeaf()
	}
	return !s.isRoot && s.Schema.Merge == schemas.Atomic
}

// Keys are the fields that identify a list's items, with their defaults. A set has none.
type Keys map[string]any

// ListKeys reports whether a list merges item by item, and by which keys.
// A key with no default gets "", since the library wants every item to have every key.
func (s Shape) ListKeys() (keys Keys, granular bool) {
	if s.Inferred() {
		return s.recordedKeys()
	}
	if !s.Is(schemas.List) || s.Schema.Merge != schemas.Granular {
		return nil, false
	}
	keys = Keys{}
	for _, name := range s.Schema.ListKeys {
		switch field := (Shape{Schema: s.Schema.Elem}).Field(name).Schema; {
		case field != nil && field.Default != nil:
			keys[name] = field.Default
		case field != nil && field.Storage == schemas.GoPointer: // an optional key, which the server leaves out
			if recorded, _ := s.recordedKeys(); recorded[name] != nil {
				keys[name] = ""
			}
		default:
			keys[name] = ""
		}
	}
	return keys, true
}

// recordedKeys takes a key that we left out of an item of ours to show that key's default.
func (s Shape) recordedKeys() (keys Keys, granular bool) {
	keys = Keys{}
	for _, step := range s.Owners().Steps() {
		granular = granular || step.Key != nil || step.Value != nil
		if step.Key == nil {
			continue
		}
		ours := s.Ours.At(step)
		for _, key := range *step.Key {
			if len(*step.Key) > 1 && ours.Listed() && !ours.Has(key.Name) {
				keys[key.Name] = key.Value.Unstructured()
			} else if keys[key.Name] == nil {
				keys[key.Name] = ""
			}
		}
	}
	return keys, granular
}

// StepTo identifies an item as managedFields would: by its keys, or by its value.
func (k Keys) StepTo(item any) fieldset.Step {
	fields, isMap := item.(map[string]any)
	if !isMap || len(k) == 0 {
		return fieldset.Step{Value: new(value.NewValueInterface(item))}
	}
	var key value.FieldList
	for name, field := range k {
		if given, present := fields[name]; present {
			field = given
		}
		key = append(key, value.Field{Name: name, Value: value.NewValueInterface(field)})
	}
	key.Sort()
	return fieldset.Step{Key: &key}
}
