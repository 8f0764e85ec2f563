package lang

import (
	"fmt"
	"math"
	"math/bits"
	"net/url"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/api/resource"
)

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

// hashing is the cost of finding a key in a map.
func hashing(key ref.Val) int { return len(text(key)) / bytesPerUnit / scanDiscount }

// ordering is the cost of putting the keys of a map in order.
func ordering(value ref.Val) int {
	entries, isMap := value.(traits.Mapper)
	if !isMap {
		return 0
	}
	keyBytes := 0
	if fields, ok := entries.Value().(map[string]any); ok {
		for key := range fields {
			keyBytes += len(key)
		}
	} else {
		for it := entries.Iterator(); it.HasNext() == types.True; {
			keyBytes += len(text(it.Next()))
		}
	}
	return size(entries)*itemCost + (size(entries)+keyBytes/bytesPerUnit/scanDiscount)*rounds(size(entries))
}

// rounds is how often a sort looks at each of so many items, in comparisons that cost a unit.
func rounds(items int) int { return bits.Len(uint(items)) / 2 }

// weigh returns the cost of copying all of value. It stops counting past the
// budget, since a value that shares its parts can be vastly larger than its
// memory. So the result must be charged in full, whatever else is.
func (r *Run) weigh(value any) int {
	s := scale{limit: r.left()}
	s.add(value, 0)
	return s.total
}

// weighByLevel is [Run.weigh] for work that copies each part again at every level above it.
func (r *Run) weighByLevel(value any) int {
	s := scale{limit: r.left()}
	s.add(value, 0)
	return s.total * max(1, s.depth-1)
}

// weighAsJSON is [Run.weigh] with the six bytes that JSON takes to escape a character.
func (r *Run) weighAsJSON(value any) int {
	s := scale{limit: r.left(), escapes: true}
	s.add(value, 0)
	return s.total
}

type scale struct {
	total, limit, depth int
	escapes             bool
}

func (s *scale) addText(text string) {
	s.total += len(text) / bytesPerUnit
	if !s.escapes || s.total > s.limit {
		return
	}
	for _, c := range []byte(text) {
		if c < ' ' && c != '\n' || c == '<' || c == '>' || c == '&' {
			s.total += 2
		}
	}
}

func (s *scale) add(value any, depth int) {
	s.total, s.depth = s.total+1, max(s.depth, depth)
	if s.total > s.limit {
		return
	}
	switch v := value.(type) {
	case types.Int, types.Bool, types.Null, types.Timestamp, types.Duration, *types.Err:
	case string:
		s.addText(v)
	case types.String:
		s.addText(string(v))
	case types.Bytes:
		s.total += shallow(v)
	case float64:
		s.total += extraDigits(v) / bytesPerUnit
	case types.Double:
		s.total += extraDigits(float64(v)) / bytesPerUnit
	case *types.Optional:
		if v.HasValue() {
			s.add(v.GetValue(), depth)
		}
	case map[string]any:
		for key, field := range v {
			s.total += itemCost
			s.addText(key)
			s.add(field, depth+1)
		}
	case []any:
		for _, item := range v {
			s.total += itemCost
			s.add(item, depth+1)
		}
	case traits.Lister:
		for i, n := 0, size(v); i < n && s.total <= s.limit; i++ {
			s.total += itemCost
			s.add(v.Get(types.Int(i)), depth+1)
		}
	case traits.Mapper:
		s.addMap(v, depth)
	case ref.Val:
		s.total += opaqueWeight(v.Value())
	}
}

func (s *scale) addMap(entries traits.Mapper, depth int) {
	if fields, ok := entries.Value().(map[string]any); ok {
		s.add(fields, depth)
		return
	}
	s.total += mapCost
	for it := entries.Iterator(); it.HasNext() == types.True && s.total <= s.limit; {
		key := it.Next()
		s.add(key, depth+1)
		s.add(entries.Get(key), depth+1)
	}
}

// extraDigits is about how many zeros a number has when it is spelled out.
func extraDigits(number float64) int {
	_, exponent := math.Frexp(number)
	return max(exponent, -exponent) / 3
}

func opaqueWeight(value any) int {
	switch v := value.(type) {
	case *url.URL: // escaping triples a byte, and a query has an entry for every two
		return len(v.Scheme) + len(v.Opaque) + len(v.User.String()) + len(v.Host) + len(v.Path) + len(v.Fragment) + len(v.RawQuery)*itemCost
	case *resource.Quantity:
		own := v.DeepCopy() // AsDec changes its receiver
		number := own.AsDec()
		return number.UnscaledBig().BitLen()/3 + int(max(number.Scale(), -number.Scale()))
	case fmt.Stringer: // such as a semantic version
		return len(v.String()) / bytesPerUnit
	}
	return 0
}
