// Package taint tracks which parts of a value come from a Secret's data.
package taint

import (
	"maps"
	"slices"

	"github.com/bulkhead/bulkhead/internal/redact"
)

// Set describes the secret parts of a value. Nil means none. Sets are immutable.
type Set struct {
	origin redact.Origin // the strictest of its parts'
	whole  bool
	fields map[string]*Set
	values *Set // under every key of a map, whose keys are public
	items  *Set // in every item of a list

	// If the map is a Secret's data, each value has its key as its origin, and values leaves the public ones out.
	isData     bool
	publicKeys []string
}

// Whole is the set of a value that is secret throughout.
func Whole(origin redact.Origin) *Set { return &Set{origin: origin, whole: true} }

// Secret is the set of a core Secret, which errors call by the given phrase.
func Secret(phrase string, publicKeys []string) *Set {
	origin := redact.Origin{Secret: phrase}
	data := &Set{origin: origin, values: Whole(origin), isData: true, publicKeys: publicKeys}
	copyOfData := Field("annotations", Field("kubectl.kubernetes.io/last-applied-configuration", Whole(origin)))
	return &Set{origin: origin, fields: map[string]*Set{"data": data, "stringData": data, "metadata": copyOfData}}
}

// Origin names one source of the secret parts.
func (s *Set) Origin() redact.Origin { return s.origin }

// Field is the set of a map that has s under name.
func Field(name string, s *Set) *Set {
	if s == nil {
		return nil
	}
	return &Set{origin: s.origin, fields: map[string]*Set{name: s}}
}

// Values is the set of a map that may have s under any key.
func Values(s *Set) *Set {
	if s == nil {
		return nil
	}
	return &Set{origin: s.origin, values: s}
}

// List is the set of a list that may have s at any index.
func List(s *Set) *Set {
	if s == nil {
		return nil
	}
	return &Set{origin: s.origin, items: s}
}

// Mixed is the set of something computed from all of a value.
func Mixed(s *Set) *Set {
	if s == nil || s.whole {
		return s
	}
	return Whole(s.origin)
}

// Union covers both a and b.
func Union(a, b *Set) *Set {
	if a == b || b == nil {
		return a
	}
	if a == nil {
		return b
	}
	origin := redact.Stricter(a.origin, b.origin)
	if a.whole || b.whole {
		return Whole(origin)
	}
	union := &Set{origin: origin, fields: map[string]*Set{}, values: Union(a.values, b.values), items: Union(a.items, b.items),
		isData: (a.isData || a.values == nil) && (b.isData || b.values == nil)}
	for _, key := range slices.Concat(a.publicKeys, b.publicKeys) {
		if !a.coversKey(key) && !b.coversKey(key) && !slices.Contains(union.publicKeys, key) {
			union.publicKeys = append(union.publicKeys, key)
		}
	}
	maps.Copy(union.fields, a.fields)
	for name, s := range b.fields {
		union.fields[name] = Union(union.fields[name], s)
	}
	return union
}

func (s *Set) coversKey(key string) bool {
	return s.values != nil && !slices.Contains(s.publicKeys, key)
}

func (s *Set) isWhole() bool { return s != nil && s.whole }

// Get returns the set of one field.
func (s *Set) Get(name string) *Set {
	if s == nil || s.whole {
		return s
	}
	switch {
	case !s.coversKey(name):
		return s.fields[name]
	case s.isData:
		return Union(s.fields[name], Whole(redact.Origin{Secret: s.values.origin.Secret, Key: name}))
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

// Bounded returns s, or the whole if s has grown too intricate to follow
// quickly, as it does when a value is nested in itself over and over.
func Bounded(s *Set) *Set {
	budget := 4096
	if !s.fitsIn(&budget) {
		return Mixed(s)
	}
	return s
}

func (s *Set) fitsIn(budget *int) bool {
	if s == nil {
		return true
	}
	*budget--
	if *budget < 0 {
		return false
	}
	for _, field := range s.fields {
		if !field.fitsIn(budget) {
			return false
		}
	}
	return s.values.fitsIn(budget) && s.items.fitsIn(budget)
}
