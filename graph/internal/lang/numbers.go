package lang

import (
	"maps"
	"slices"

	"github.com/bulkhead/bulkhead/schemas"
)

// HasNumbers reports whether data with schema s needs [WithDoubles].
func HasNumbers(s *schemas.Schema) bool { return hasNumbers(s, map[*schemas.Schema]bool{}) }

func hasNumbers(s *schemas.Schema, seen map[*schemas.Schema]bool) bool {
	if s == nil || s.Elem == nil && s.Fields == nil {
		return s != nil && s.Type == schemas.Number
	}
	if seen[s] {
		return false
	}
	seen[s] = true
	for _, field := range s.Fields {
		if hasNumbers(field, seen) {
			return true
		}
	}
	return hasNumbers(s.Elem, seen)
}

// WithDoubles returns a copy of value with a double wherever s has a number.
// JSON spells 2.0 as 2, which would otherwise be an int at run time.
func WithDoubles(value any, s *schemas.Schema) any {
	if s == nil {
		return value
	}
	switch v := value.(type) {
	case int64:
		if s.Type == schemas.Number {
			return float64(v)
		}
	case []any:
		v = slices.Clone(v)
		for i, item := range v {
			v[i] = WithDoubles(item, s.Elem)
		}
		return v
	case map[string]any:
		v = maps.Clone(v)
		for key, field := range v {
			if s.Type == schemas.Map {
				v[key] = WithDoubles(field, s.Elem)
			} else {
				v[key] = WithDoubles(field, s.Fields[key])
			}
		}
		return v
	}
	return value
}
