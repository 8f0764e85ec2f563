package lang

import (
	"strings"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// A unit of cost is one step of evaluation, or about four bytes allocated.
const (
	bytesPerUnit = 4
	itemCost     = 4
	turnCost     = 4 // of a loop, beside its body
	listCost     = 24
	mapCost      = 80
	// Comparing is this much cheaper than copying.
	scanDiscount = 16
)

func isConstantTime(function string) bool {
	switch function {
	case operators.Conditional, operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.NotStrictlyFalse,
		operators.Index, operators.OptIndex, operators.OptSelect,
		"dyn", "type", "first", "last", "optional.of", "optional.ofNonZeroValue", "hasValue", "value", "or", "orValue":
		return true
	}
	return false
}

// A price is the cost of a call, from its target and arguments.
type price func(r *Run, args []ref.Val) int

// priceOf returns nil for the usual function, which costs what its arguments weigh.
func priceOf(function string) price {
	switch function {
	case operators.Add:
		return func(_ *Run, args []ref.Val) int { return shallow(args[0]) + shallow(args[1]) }
	case "size":
		return func(_ *Run, args []ref.Val) int { return len(text(args[0])) / bytesPerUnit / scanDiscount }
	case operators.Equals, operators.NotEquals, "contains", "startsWith", "endsWith":
		return pair(func(r *Run, a, b ref.Val) int { return r.compare(a) + r.compare(b) })
	case operators.In:
		return pair(func(r *Run, item, in ref.Val) int {
			if _, isList := in.(traits.Lister); isList {
				return size(in) * r.compare(item)
			}
			return r.compare(item)
		})
	case "lists.range":
		return func(_ *Run, args []ref.Val) int {
			n, _ := args[0].(types.Int)
			return int(min(max(n, 0), 1<<24)) * 2 * itemCost
		}
	case "distinct":
		return func(r *Run, args []ref.Val) int { return size(args[0]) * r.weigh(args[0]) / scanDiscount }
	case "sets.contains", "sets.equivalent", "sets.intersects":
		return pair(func(r *Run, a, b ref.Val) int { return size(a) * r.weigh(b) / scanDiscount })
	case "indexOf", "lastIndexOf", "matches", "find":
		return pair(search)
	case "findAll":
		return pair(func(r *Run, a, b ref.Val) int { return search(r, a, b) + len(text(a))*itemCost })
	case "split":
		return pair(func(_ *Run, a, b ref.Val) int { return shallow(a) + strings.Count(text(a), text(b))*itemCost })
	case "json.unmarshal":
		return func(_ *Run, args []ref.Val) int { return len(text(args[0])) * itemCost }
	case "join":
		return func(r *Run, args []ref.Val) int {
			return r.weigh(args[0]) + size(args[0])*len(text(args[len(args)-1]))/bytesPerUnit
		}
	case "replace":
		return func(_ *Run, args []ref.Val) int {
			if len(args) < 3 {
				return 0
			}
			return shallow(args[0]) + strings.Count(text(args[0]), text(args[1]))*len(text(args[2]))/bytesPerUnit
		}
	}
	return nil
}

// pair prices by the first two arguments. A caller's overload of the name may have only one.
func pair(fn func(r *Run, a, b ref.Val) int) price {
	return func(r *Run, args []ref.Val) int { return fn(r, args[0], args[min(1, len(args)-1)]) }
}

func search(r *Run, in, pattern ref.Val) int {
	return r.weigh(in) + len(text(in))*len(text(pattern))/scanDiscount
}

// size counts the entries of a list or map.
func size(value ref.Val) int {
	if _, isContainer := value.(traits.Iterable); !isContainer {
		return 0
	}
	sizer, ok := value.(traits.Sizer)
	if !ok {
		return 0
	}
	n, _ := sizer.Size().(types.Int)
	return int(n)
}

func shallow(value ref.Val) int {
	switch v := value.(type) {
	case types.String:
		return len(v) / bytesPerUnit
	case types.Bytes:
		return len(v) / bytesPerUnit
	}
	return size(value) * 2 * itemCost // reading an item may allocate too
}

func (r *Run) compare(value ref.Val) int {
	if s, ok := value.(types.String); ok {
		return 1 + len(s)/bytesPerUnit/scanDiscount
	}
	return r.weigh(value)
}

// weigh returns the cost of copying all of value. It stops counting past the
// budget, since a value that shares its parts can be vastly larger than its memory.
func (r *Run) weigh(value any) int {
	s := scale{limit: r.MaxCost - r.cost}
	s.add(value)
	return s.total
}

type scale struct{ total, limit int }

func (s *scale) add(value any) {
	if s.total++; s.total > s.limit {
		return
	}
	switch v := value.(type) {
	case string:
		s.total += len(v) / bytesPerUnit
	case types.String, types.Bytes:
		s.total += shallow(v.(ref.Val))
	case *types.Optional:
		if v.HasValue() {
			s.add(v.GetValue())
		}
	case map[string]any:
		for key, field := range v {
			s.total += itemCost + len(key)/bytesPerUnit
			s.add(field)
		}
	case []any:
		for _, item := range v {
			s.total += itemCost
			s.add(item)
		}
	case traits.Lister:
		for i, n := 0, size(v); i < n && s.total <= s.limit; i++ {
			s.total += itemCost
			s.add(v.Get(types.Int(i)))
		}
	case traits.Mapper:
		if fields, ok := v.Value().(map[string]any); ok {
			s.add(fields)
			return
		}
		s.total += mapCost
		for it := v.Iterator(); it.HasNext() == types.True && s.total <= s.limit; {
			key := it.Next()
			s.add(key)
			s.add(v.Get(key))
		}
	}
}
