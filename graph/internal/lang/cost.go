package lang

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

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
	// A parser's error quotes its input, in escapes and more than once.
	quotingFactor   = 8
	timeZoneCost    = 500    // it is read from a file each time
	unknownZoneCost = 20_000 // it is looked for in an archive too

	maxPrecision      = 100 // of a number in format()
	maxQuantityDigits = 1000
)

func isConstantTime(function string) bool {
	switch function {
	case operators.Conditional, operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.NotStrictlyFalse,
		operators.OptSelect,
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
		return func(_ *Run, args []ref.Val) int { return hashing(args[0]) }
	case operators.Equals, operators.NotEquals, "contains", "startsWith", "endsWith":
		return pair(func(r *Run, a, b ref.Val) int { return r.compare(a) + r.compare(b) })
	case operators.In:
		return pair(func(r *Run, item, in ref.Val) int {
			if _, isList := in.(traits.Lister); isList {
				return max(size(in), 1) * r.compare(item)
			}
			return r.compare(item)
		})
	case "lists.range":
		return func(_ *Run, args []ref.Val) int {
			n, _ := args[0].(types.Int)
			return int(min(max(n, 0), 1<<24)) * 2 * itemCost
		}
	case "distinct", "sets.contains", "sets.equivalent", "sets.intersects":
		return pair(func(r *Run, a, b ref.Val) int { return r.weigh(a) + (size(a)+scanDiscount)*r.weigh(b)/scanDiscount })
	case "sort", "@sortByAssociatedKeys":
		return pair(func(r *Run, items, keys ref.Val) int {
			return shallow(items) + r.weigh(keys)*(1+rounds(size(keys))/itemCost)
		})
	case "flatten":
		return func(r *Run, args []ref.Val) int { return r.weighByLevel(args[0]) }
	case "format":
		return pair(func(r *Run, layout, values ref.Val) int {
			return shallow(layout) + strings.Count(text(layout), "%.")*maxPrecision/bytesPerUnit + r.weighByLevel(values)
		})
	case "indexOf", "lastIndexOf":
		return pair(func(r *Run, in, wanted ref.Val) int {
			return r.weigh(in) + shallow(wanted) + len(text(in))*len(text(wanted))/scanDiscount
		})
	case "double": // rounding some numbers takes long arithmetic
		return func(_ *Run, args []ref.Val) int {
			return min(len(text(args[0])), maxPrecision)*itemCost + shallow(args[0])
		}
	case "quantity", "isQuantity":
		return quantityPrice
	case "semver", "isSemver":
		return func(_ *Run, args []ref.Val) int {
			return shallow(args[0])*quotingFactor + strings.Count(text(args[0]), ".")*listCost
		}
	case "url", "isURL", "ip", "isIP", "ip.isCanonical", "cidr", "isCIDR", "strings.quote", "timestamp", "duration":
		return func(r *Run, args []ref.Val) int { return r.weigh(args[0]) * quotingFactor }
	case "containsIP", "containsCIDR":
		return pair(func(r *Run, _, address ref.Val) int { return r.weigh(address) * quotingFactor })
	case "json.marshal", "json.encode":
		return func(r *Run, args []ref.Val) int { return r.weighAsJSON(args[0]) }
	case "getFullYear", "getMonth", "getDayOfYear", "getDayOfMonth", "getDate", "getDayOfWeek", "getHours", "getMinutes", "getSeconds", "getMilliseconds":
		return pair(zonePrice)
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

func zonePrice(_ *Run, _, zone ref.Val) int {
	name := text(zone)
	if name == "" || name == "UTC" || strings.Contains(name, ":") {
		return shallow(zone) * quotingFactor
	}
	if _, err := time.LoadLocation(name); err != nil {
		return unknownZoneCost + len(name)*itemCost
	}
	return timeZoneCost
}

var quantityNumber = regexp.MustCompile(`^[-+]?([0-9.]*)(?:[eE][-+]?([0-9]+)$)?`)

// quantityPrice counts the digits that an exponent stands for, since arithmetic spells them out.
func quantityPrice(r *Run, args []ref.Val) int {
	r.spend(len(text(args[0])))
	parts := quantityNumber.FindStringSubmatch(text(args[0]))
	exponent, _ := strconv.Atoi(parts[2]) // 0 if there is none, and the largest int if it overflows
	if exponent > maxQuantityDigits-len(parts[1]) {
		r.Stop(fmt.Errorf("a quantity has more digits than the limit of %d", maxQuantityDigits))
		return 0
	}
	return exponent
}
