// Package taint tracks which parts of a value come from a Secret's data.
package taint

import (
	"maps"
	"slices"
)

// Set describes the secret parts of a value. Nil means none. Sets are immutable.
type Set struct {
	whole  bool
	fields map[string]*Set
	values *Set // under every key of a map, whose keys are public
	items  *Set // in every item of a list
}

// Whole is the set of a value that is secret throughout.
func Whole() *Set { return &Set{whole: true} }

// Secret is the set of a core Secret.
func Secret() *Set {
	data := Values(Whole())
	copyOfData := Field("annotations", Field("kubectl.kubernetes.io/last-applied-configuration", Whole()))
	return &Set{fields: map[string]*Set{"data": data, "stringData": data, "metadata": copyOfData}}
}

// Field is the set of a map that has s under name.
func Field(name string, s *Set) *Set {
	if s == nil {
		return nil
	}
	return &Set{fields: map[string]*Set{name: s}}
}

// Values is the set of a map that may have s under any key.
func Values(s *Set) *Set {
	if s == nil {
		return nil
	}
	return &Set{values: s}
}

// List is the set of a list that may have s at any index.
func List(s *Set) *Set {
	if s == nil {
		return nil
	}
	return &Set{items: s}
}

// Union covers both a and b.
func Union(a, b *Set) *Set {
	switch {
	case a == b || b == nil || a.isWhole():
		return a
	case a == nil || b.whole:
		return b
	}
	union := &Set{fields: map[string]*Set{}, values: Union(a.values, b.values), items: Union(a.items, b.items)}
	maps.Copy(union.fields, a.fields)
	for name, s := range b.fields {
		union.fields[name] = Union(union.fields[name], s)
	}
	return union
}

func (s *Set) isWhole() bool { return s != nil && s.whole }

// Get returns the set of one field.
func (s *Set) Get(name string) *Set {
	if s == nil || s.whole {
		return s
	}
	return Union(s.fields[name], s.values)
}

// Item returns the set of a list's items.
func (s *Set) Item() *Set {
	if s == nil || s.whole {
		return s
	}
	return s.items
}

func (s *Set) anyChild() *Set {
	if s == nil || s.whole {
		return s
	}
	child := Union(s.values, s.items)
	for _, field := range s.fields {
		child = Union(child, field)
	}
	return child
}

// Visit calls found for each secret part of a JSON value, in order. The path,
// of keys and indexes, extends the given one and is only valid during the call.
func (s *Set) Visit(value any, path []any, found func(path []any, value any)) {
	if s == nil {
		return
	}
	if s.whole {
		found(path, value)
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			s.Get(key).Visit(value[key], append(path, key), found)
		}
	case []any:
		for i, item := range value {
			s.items.Visit(item, append(path, i), found)
		}
	}
}

// Find returns the set of the strings in a JSON value that isSecret picks.
func Find(value any, isSecret func(string) bool) *Set {
	var found *Set
	switch value := value.(type) {
	case string:
		if isSecret(value) {
			return Whole()
		}
	case map[string]any:
		for key, field := range value {
			found = Union(found, Field(key, Find(field, isSecret)))
		}
	case []any:
		for _, item := range value {
			found = Union(found, List(Find(item, isSecret)))
		}
	}
	return found
}

// Bounded returns s, or the whole if s has grown too intricate to follow
// quickly, as it does when a value is nested in itself over and over.
func Bounded(s *Set) *Set {
	budget := 4096
	if !s.fitsIn(&budget) {
		return Whole()
	}
	return s
}

func (s *Set) fitsIn(budget *int) bool {
	if s == nil {
		return true
	}
	if *budget--; *budget < 0 {
		return false
	}
	for _, field := range s.fields {
		if !field.fitsIn(budget) {
			return false
		}
	}
	return s.values.fitsIn(budget) && s.items.fitsIn(budget)
}
