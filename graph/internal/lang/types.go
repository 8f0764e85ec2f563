package lang

import (
	"fmt"
	"maps"
	"slices"

	"github.com/google/cel-go/common/types"

	"github.com/bulkhead/bulkhead/schemas"
)

const objectPrefix = "object("

// provider shows schemas to the type checker, as far as expressions look into
// them. At run time every object is a plain map.
type provider struct {
	types.Provider
	byName   map[string]*schemas.Schema
	bySchema map[*schemas.Schema]*types.Type
	onMiss   func(s *schemas.Schema, field string)
}

func newProvider(fallback types.Provider) *provider {
	return &provider{Provider: fallback, byName: map[string]*schemas.Schema{}, bySchema: map[*schemas.Schema]*types.Type{}}
}

func (p *provider) FindStructType(name string) (*types.Type, bool) {
	if s := p.byName[name]; s != nil {
		return types.NewTypeTypeWithParam(p.bySchema[s]), true
	}
	return p.Provider.FindStructType(name)
}

func (p *provider) FindStructFieldNames(name string) ([]string, bool) {
	if s := p.byName[name]; s != nil {
		return slices.Sorted(maps.Keys(s.Fields)), true
	}
	return p.Provider.FindStructFieldNames(name)
}

func (p *provider) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	s := p.byName[name]
	if s == nil {
		return p.Provider.FindStructFieldType(name, field)
	}
	if child, found := s.Fields[field]; found || s.Open {
		return &types.FieldType{Type: p.typeOf(child, field, 0)}, true
	}
	if p.onMiss != nil {
		p.onMiss(s, field)
	}
	return nil, false
}

// A list or map may hold itself with no object between.
const maxNesting = 32

func (p *provider) typeOf(s *schemas.Schema, label string, depth int) *types.Type {
	if s == nil || depth > maxNesting {
		return types.DynType
	}
	switch s.Type {
	case schemas.String:
		return types.StringType
	case schemas.Integer:
		return types.IntType
	case schemas.Number:
		return types.DoubleType
	case schemas.Boolean:
		return types.BoolType
	case schemas.List:
		return types.NewListType(p.typeOf(s.Elem, label, depth+1))
	case schemas.Map:
		return types.NewMapType(types.StringType, p.typeOf(s.Elem, label, depth+1))
	case schemas.Object:
		if s.Open && len(s.Fields) == 0 {
			return types.DynType
		}
		if p.bySchema[s] == nil {
			name := objectPrefix + label + ")"
			if p.byName[name] != nil {
				name = fmt.Sprintf("%s%s #%d)", objectPrefix, label, len(p.byName))
			}
			p.byName[name], p.bySchema[s] = s, types.NewObjectType(name)
		}
		return p.bySchema[s]
	}
	return types.DynType
}

// TypeOf returns the CEL type of data with schema s. The label names it in errors.
func (e *Env) TypeOf(s *schemas.Schema, label string) *types.Type { return e.types.typeOf(s, label, 0) }

// schemaOf describes what a value of type t converts to.
func (p *provider) schemaOf(t *types.Type) *schemas.Schema {
	switch t.Kind() {
	case types.BoolKind:
		return &schemas.Schema{Type: schemas.Boolean}
	case types.IntKind, types.UintKind:
		return &schemas.Schema{Type: schemas.Integer}
	case types.DoubleKind:
		return &schemas.Schema{Type: schemas.Number}
	case types.StringKind, types.DurationKind:
		return &schemas.Schema{Type: schemas.String}
	case types.BytesKind:
		return &schemas.Schema{Type: schemas.String, Format: "byte"}
	case types.TimestampKind:
		return &schemas.Schema{Type: schemas.String, Format: "date-time"}
	case types.ListKind:
		return &schemas.Schema{Type: schemas.List, Elem: p.schemaOf(t.Parameters()[0])}
	case types.MapKind:
		return &schemas.Schema{Type: schemas.Map, Elem: p.schemaOf(t.Parameters()[1])}
	}
	switch t.TypeName() {
	case types.OptionalType.TypeName():
		return p.schemaOf(t.Parameters()[0])
	case "kubernetes.Quantity", "kubernetes.URL", "kubernetes.Semver", "net.IP", "net.CIDR":
		return &schemas.Schema{Type: schemas.String}
	}
	if s := p.byName[t.TypeName()]; s != nil {
		return s
	}
	return &schemas.Schema{Type: schemas.Any}
}

// ItemType returns the type of the items of a list, or of an optional list.
func ItemType(t *types.Type) *types.Type {
	switch {
	case t.Kind() == types.ListKind:
		return t.Parameters()[0]
	case t.TypeName() == types.OptionalType.TypeName():
		return ItemType(t.Parameters()[0])
	}
	return types.DynType
}
