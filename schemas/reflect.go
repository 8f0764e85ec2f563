package schemas

import (
	"encoding"
	"encoding/json"
	"maps"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/bulkhead/bulkhead/schemas/internal/builtin"
)

// A reflector derives schemas from Go types. It is not safe for concurrent use.
type reflector struct {
	// native is set if the server itself decodes into these types.
	native  bool
	structs map[reflect.Type]map[string]*Schema
	open    map[reflect.Type]bool // collections being derived, which may contain themselves
}

func newReflector(native bool) *reflector {
	return &reflector{native: native, structs: map[reflect.Type]map[string]*Schema{}, open: map[reflect.Type]bool{}}
}

// schema returns a new Schema, whose Fields are shared by all uses of a struct.
func (r *reflector) schema(t reflect.Type) *Schema {
	storage := GoValue
	for t.Kind() == reflect.Pointer {
		t, storage = t.Elem(), GoPointer
	}
	s := r.shape(t)
	if r.native {
		s.Storage = storage
	}
	return &s
}

func (r *reflector) shape(t reflect.Type) Schema {
	switch t {
	case reflect.TypeFor[resource.Quantity]():
		return Schema{Type: IntOrString, Format: "quantity"}
	case reflect.TypeFor[intstr.IntOrString]():
		return Schema{Type: IntOrString}
	case reflect.TypeFor[metav1.Time](), reflect.TypeFor[metav1.MicroTime](), reflect.TypeFor[time.Time]():
		return Schema{Type: String, Format: "date-time"}
	case reflect.TypeFor[metav1.Duration]():
		return Schema{Type: String, Format: "duration"}
	case reflect.TypeFor[runtime.RawExtension]():
		return Schema{Type: Any, Merge: Granular}
	case reflect.TypeFor[builtin.PropsOrOther]():
		return Schema{Type: Any, Fields: r.fields(reflect.TypeFor[builtin.Props]())}
	}
	switch pointer := reflect.PointerTo(t); {
	case pointer.Implements(reflect.TypeFor[json.Marshaler]()) && t.Kind() == reflect.Struct:
		return Schema{Type: Any}
	case pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return Schema{Type: String}
	}
	switch kind := t.Kind(); {
	case kind == reflect.String:
		return Schema{Type: String}
	case kind == reflect.Bool:
		return Schema{Type: Boolean}
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return Schema{Type: Integer}
	case kind == reflect.Float32, kind == reflect.Float64:
		return Schema{Type: Number}
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return Schema{Type: String, Format: "byte"}
	case kind == reflect.Struct:
		name := builtin.TypeName(t)
		return Schema{Type: Object, Name: name, Fields: r.fields(t), Merge: r.merge(builtin.MarkersOf(name), Granular)}
	case r.open[t]:
		return Schema{Type: Any}
	case kind == reflect.Slice, kind == reflect.Array:
		return Schema{Type: List, Elem: r.elem(t), Merge: r.merge(builtin.Markers{}, Atomic)}
	case kind == reflect.Map:
		return Schema{Type: Map, Elem: r.elem(t), Merge: r.merge(builtin.Markers{}, Granular)}
	}
	return Schema{Type: Any}
}

func (r *reflector) elem(t reflect.Type) *Schema {
	if t.Name() != "" && t.Elem().Kind() != reflect.Struct {
		r.open[t] = true
		defer delete(r.open, t)
	}
	return r.schema(t.Elem())
}

// merge is the marked strategy, or else the usual one where all markers are known.
func (r *reflector) merge(markers builtin.Markers, usual Merge) Merge {
	switch {
	case markers.Merge != "":
		return Merge(markers.Merge)
	case r.native:
		return usual
	}
	return ""
}

func (r *reflector) fields(t reflect.Type) map[string]*Schema {
	if fields := r.structs[t]; fields != nil {
		return fields
	}
	fields := map[string]*Schema{}
	r.structs[t] = fields
	r.addFields(fields, builtin.TypeName(t), t, map[reflect.Type]bool{})
	return fields
}

func (r *reflector) addFields(fields map[string]*Schema, owner string, t reflect.Type, inlined map[reflect.Type]bool) {
	inlined[t] = true
	var embedded []reflect.Type
	for i := range t.NumField() {
		field := t.Field(i)
		tag := field.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case tag == "-":
			continue
		case name == "" && field.Anonymous && inner.Kind() == reflect.Struct:
			embedded = append(embedded, inner)
			continue
		case !field.IsExported():
			continue
		case name == "":
			name = field.Name
		}
		if fields[name] == nil {
			s := r.schema(field.Type)
			markers := builtin.MarkersOf(owner + "." + name)
			s.Merge, s.ListKeys, s.Default = r.merge(markers, s.Merge), markers.Keys, markers.Default
			fields[name] = s
		}
	}
	// Last, since a struct's own fields hide those that it embeds.
	for _, inner := range embedded {
		if !inlined[inner] {
			r.addFields(fields, owner, inner, inlined)
		}
	}
}

// asResource returns s with the fields that every object has.
func asResource(s *Schema) *Schema {
	root := *s
	root.Open = s.Open || s.Type != Object
	root.Type, root.Elem, root.Fields = Object, nil, map[string]*Schema{}
	maps.Copy(root.Fields, s.Fields)
	addObjectFields(root.Fields)
	return &root
}
