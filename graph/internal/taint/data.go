package taint

import (
	"slices"

	"github.com/bulkhead/bulkhead/internal/redact"
)

// Visit calls found for each secret part of a JSON value, in order. The path,
// of keys and indexes, extends the given one and is only valid during the call.
func (s *Set) Visit(value any, path []any, found func(path []any, value any, origin redact.Origin)) {
	if s == nil {
		return
	}
	if s.whole {
		found(path, value, s.origin)
		return
	}
	switch value := value.(type) {
	case map[string]any:
		keys := make([]string, 0, len(value))
		for key := range value {
			if s.fields[key] != nil || s.coversKey(key) {
				keys = append(keys, key)
			}
		}
		slices.Sort(keys)
		for _, key := range keys {
			s.Get(key).Visit(value[key], append(path, key), found)
		}
	case []any:
		for i, item := range value {
			s.items.Visit(item, append(path, i), found)
		}
	}
}

// Find returns the set of the strings in a JSON value that find picks.
func Find(value any, find func(string) (redact.Origin, bool)) *Set {
	var found *Set
	switch value := value.(type) {
	case string:
		if origin, isSecret := find(value); isSecret {
			return Whole(origin)
		}
	case map[string]any:
		for key, field := range value {
			found = Union(found, Field(key, Find(field, find)))
		}
	case []any:
		for _, item := range value {
			found = Union(found, List(Find(item, find)))
		}
	}
	return found
}

// Shows reports whether text is one of the strings of a JSON value that s does not cover.
func (s *Set) Shows(value any, text string) bool {
	if s.isWhole() {
		return false
	}
	switch value := value.(type) {
	case string:
		return value == text
	case map[string]any:
		for key, field := range value {
			if s.Get(key).Shows(field, text) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return s.Item().Shows(item, text) })
	}
	return false
}
