package celconv

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// FromNative wraps Go data as a CEL value without copying it, so the data must
// not change while the value is in use. Maps iterate in key order. Beyond JSON
// data it takes what cel-go does, such as int and []string; anything else gives
// a CEL error value.
func FromNative(value any) ref.Val {
	switch v := value.(type) {
	case nil:
		return types.NullValue
	case string:
		return types.String(v)
	case map[string]any:
		return object(v)
	case []any:
		return list{types.NewDynamicList(Adapter{}, v), v}
	case ref.Val:
		return v
	case []byte:
		return types.Bytes(v)
	}
	switch reflect.TypeOf(value).Kind() {
	case reflect.Map:
		return Ordered(types.NewDynamicMap(Adapter{}, value))
	case reflect.Slice:
		return types.NewDynamicList(Adapter{}, value)
	}
	converted := types.DefaultTypeAdapter.NativeToValue(value)
	if types.IsError(converted) {
		return types.NewErr("a Go value of type %T has no CEL form", value) // cel-go's text would print it
	}
	return Ordered(converted)
}

// Adapter makes a CEL environment read all its inputs with [FromNative]: pass
// it to cel.CustomTypeAdapter.
type Adapter struct{}

// NativeToValue calls [FromNative].
func (Adapter) NativeToValue(value any) ref.Val { return FromNative(value) }

// Ordered returns a view of a CEL map that iterates in key order. Any other
// value is returned as it is, and so are the values inside the map.
func Ordered(value ref.Val) ref.Val {
	switch v := value.(type) {
	case object, ordered:
		return value
	case traits.Mapper:
		return ordered{v}
	}
	return value
}

type ordered struct{ traits.Mapper }

func (m ordered) IsZeroValue() bool { return m.Size() == types.IntZero }

func (m ordered) Iterator() traits.Iterator {
	var keys []ref.Val
	for it := m.Mapper.Iterator(); it.HasNext() == types.True; {
		keys = append(keys, it.Next())
	}
	slices.SortFunc(keys, compareKeys)
	return types.NewRefValList(Adapter{}, keys).Iterator()
}

func compareKeys(a, b ref.Val) int {
	if byType := cmp.Compare(a.Type().TypeName(), b.Type().TypeName()); byType != 0 {
		return byType
	}
	if key, ok := a.(traits.Comparer); ok {
		order, _ := key.Compare(b).(types.Int)
		return int(order)
	}
	return 0
}

// list remembers its Go slice, for a direct way back.
type list struct {
	traits.Lister
	items []any
}

func (l list) IsZeroValue() bool { return len(l.items) == 0 }

// object is a JSON object as a CEL map. Wrapping one allocates nothing, which
// matters because every step of a.b.c does it.
type object map[string]any

func (o object) general() traits.Mapper { return types.NewStringInterfaceMap(Adapter{}, o) }

func (o object) Type() ref.Type              { return types.MapType }
func (o object) Value() any                  { return map[string]any(o) }
func (o object) Size() ref.Val               { return types.Int(len(o)) }
func (o object) IsZeroValue() bool           { return len(o) == 0 }
func (o object) Equal(other ref.Val) ref.Val { return o.general().Equal(other) }
func (o object) Get(key ref.Val) ref.Val     { return o.general().Get(key) }

func (o object) ConvertToNative(to reflect.Type) (any, error) { return o.general().ConvertToNative(to) }

func (o object) ConvertToType(to ref.Type) ref.Val { return Ordered(o.general().ConvertToType(to)) }

func (o object) Contains(key ref.Val) ref.Val {
	_, found := o.Find(key)
	return types.Bool(found)
}

func (o object) Find(key ref.Val) (ref.Val, bool) {
	if name, ok := key.(types.String); ok {
		if value, found := o[string(name)]; found {
			return FromNative(value), true
		}
	}
	return nil, false
}

func (o object) Iterator() traits.Iterator {
	return types.NewStringList(Adapter{}, slices.Sorted(maps.Keys(o))).Iterator()
}
