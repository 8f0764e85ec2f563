package ssa

import (
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v4/schema"

	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/internal/fieldset"
	"github.com/bulkhead/bulkhead/schemas"
)

// A fitter makes the library's schema to the measure of two objects, since one
// misfit would fail them whole. So every field is known and every type right.
// A list item that no schema admits is lifted out, and a stand-in keeps its place.
type fitter struct {
	lifted  map[string]any // by the name of the stand-in
	refused bool           // something was lifted out of the desired object
}

// A sample is one of the values that a type must admit.
type sample struct {
	value   any
	desired bool
}

// standIn starts the name of a stand-in, and is the field that holds it in a list with keys.
const standIn = "\x00lifted"

// whole admits any value, and replaces it as a whole.
var whole = schema.TypeRef{Inlined: schema.Atom{
	Scalar: new(schema.Untyped),
	List:   &schema.List{ElementRelationship: schema.Atomic},
	Map:    &schema.Map{ElementRelationship: schema.Atomic},
}}

func (f *fitter) typeOf(s Shape, samples []sample) schema.TypeRef {
	var hasMap, hasFields, hasList, hasScalar bool
	for _, one := range samples {
		switch value := one.value.(type) {
		case nil:
		case map[string]any:
			hasMap, hasFields = true, hasFields || len(value) > 0
		case []any:
			hasList = true
		default:
			hasScalar = true
		}
	}
	var atom schema.Atom
	if hasMap && s.AtomicMap(hasFields) {
		atom.Map = &schema.Map{ElementRelationship: schema.Atomic}
	} else if hasMap {
		atom.Map = f.mapOf(s, samples)
	}
	if hasList {
		atom.List = f.listOf(s, samples)
	}
	if hasScalar || !hasList { // or else a null would be taken for a scalar, and wipe the list
		atom.Scalar = whole.Inlined.Scalar
	}
	return schema.TypeRef{Inlined: atom}
}

func (f *fitter) mapOf(s Shape, samples []sample) *schema.Map {
	byName := map[string][]sample{}
	for _, one := range samples {
		fields, _ := one.value.(map[string]any)
		for name, value := range fields {
			byName[name] = append(byName[name], sample{value, one.desired})
		}
	}
	var t schema.Map
	var elem Shape
	var elems []sample
	for name, values := range byName {
		field := s.Field(name)
		// An apply owns a map's key beside what is in it, but not so a struct's field.
		isKey := s.Is(schemas.Map) || !field.Inferred() && s.Schema != nil || field.Ours.Listed() && !field.Owners().IsLeaf()
		if isKey && !s.Declares(name) {
			elem, elems = elem.join(field), append(elems, values...)
		} else {
			t.Fields = append(t.Fields, schema.StructField{Name: name, Type: f.typeOf(field, values)})
		}
	}
	t.ElementType = f.typeOf(elem, elems)
	return &t
}

func (f *fitter) listOf(s Shape, samples []sample) *schema.List {
	keys, granular := s.ListKeys()
	if !granular {
		return whole.Inlined.List
	}
	elem := s.Item(fieldset.Step{})
	for _, step := range s.Owners().Steps() {
		elem = elem.join(s.Item(step))
	}
	elems := []sample{{value: map[string]any{}}} // so that there is a struct to add the keys to
	for _, one := range samples {
		items, _ := one.value.([]any)
		f.lift(items, keys, one.desired)
		for _, item := range items {
			elems = append(elems, sample{item, one.desired})
		}
	}
	t := f.typeOf(elem, elems)
	for name, fallback := range keys {
		t.Inlined.Fields = append(t.Inlined.Fields, schema.StructField{Name: name, Type: whole, Default: fallback})
	}
	return &schema.List{ElementRelationship: schema.Associative, Keys: slices.Sorted(maps.Keys(keys)), ElementType: t}
}

// join pools what is recorded of places that must share one type.
func (s Shape) join(other Shape) Shape {
	return Shape{Schema: other.Schema, Ours: append(s.Ours, other.Ours...), Theirs: append(s.Theirs, other.Theirs...)}
}

// lift replaces the items that have no identity. The library lets only the live object have one twice.
func (f *fitter) lift(items []any, keys Keys, desired bool) {
	seen := map[string]bool{}
	for i, item := range items {
		_, isMap := item.(map[string]any)
		_, isList := item.([]any)
		name := keys.StepTo(item).String()
		if item == nil || isList || isMap != (len(keys) > 0) || desired && seen[name] {
			for name = standIn + fieldpath.Text(item); seen[name]; {
				name += "'"
			}
			f.lifted[name], f.refused, items[i] = item, f.refused || desired, name
			if len(keys) > 0 {
				items[i] = map[string]any{slices.Sorted(maps.Keys(keys))[0]: name, standIn: name}
			}
		}
		seen[name] = true
	}
}

// restore puts the lifted items back, in place.
func (f *fitter) restore(value any) any {
	switch value := value.(type) {
	case string:
		if item, isStandIn := f.lifted[value]; isStandIn {
			return item
		}
	case map[string]any:
		if name, isStandIn := value[standIn]; isStandIn {
			return f.restore(name)
		}
		for name, field := range value {
			value[name] = f.restore(field)
		}
	case []any:
		for i, item := range value {
			value[i] = f.restore(item)
		}
	}
	return value
}
