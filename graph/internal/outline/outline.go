// Package outline spells a schema out as a tree. A schema may contain itself, or
// share its parts so that it doubles at each level.
package outline

import (
	"maps"
	"reflect"
	"slices"

	"github.com/bulkhead/bulkhead/schemas"
)

const (
	maxDepth = 32
	// A long field name counts as several parts.
	bytesPerPart = 64
)

// Of returns a copy of s to the greatest depth at which it has at most limit
// parts, and their number. What is deeper, or contains itself, is of type Any.
// A scalar is kept whatever the limit.
func Of(s *schemas.Schema, limit int) (tree *schemas.Schema, parts int) {
	for depth := range maxDepth {
		c := copier{limit: limit}
		deeper := c.copy(s, depth)
		if depth > 0 && c.parts > limit {
			break
		}
		tree, parts = deeper, c.parts
		if !c.cutShort {
			break
		}
	}
	return tree, parts
}

type copier struct {
	parts, limit int
	cutShort     bool
	within       []*schemas.Schema
}

func (c *copier) copy(s *schemas.Schema, depth int) *schemas.Schema {
	c.parts++
	if s == nil || s.Elem == nil && len(s.Fields) == 0 {
		return s
	}
	if slices.ContainsFunc(c.within, func(outer *schemas.Schema) bool { return isSameType(outer, s) }) {
		return &schemas.Schema{Type: schemas.Any}
	}
	if depth == 0 || c.parts > c.limit {
		c.cutShort = true
		return &schemas.Schema{Type: schemas.Any}
	}
	c.within = append(c.within, s)
	tree := *s
	if s.Elem != nil {
		tree.Elem = c.copy(s.Elem, depth-1)
	}
	tree.Fields = maps.Clone(s.Fields)
	for name, field := range s.Fields {
		c.parts += len(name) / bytesPerPart
		tree.Fields[name] = c.copy(field, depth-1)
	}
	c.within = c.within[:len(c.within)-1]
	return &tree
}

// isSameType sees through the copy that each use of a type has, for its own default and the like.
func isSameType(a, b *schemas.Schema) bool {
	return a == b || a.Name != "" && a.Name == b.Name ||
		a.Fields != nil && reflect.ValueOf(a.Fields).Pointer() == reflect.ValueOf(b.Fields).Pointer()
}
