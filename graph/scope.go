package graph

import (
	"iter"

	"github.com/google/cel-go/common/types"

	"github.com/bulkhead/bulkhead/graph/internal/taint"
)

// variable is what is known of a variable before it has a value.
type variable struct {
	typ      *types.Type
	secrets  *taint.Set
	isSecret bool // it is a core Secret
}

// scope is the variables that one template is checked with.
type scope struct {
	*compiler
	locals map[string]variable
}

func (s scope) find(name string) variable {
	if v, found := s.locals[name]; found {
		return v
	}
	v, found := s.variables[name]
	if !found && s.byID[name] != nil {
		v.typ = types.DynType // in a cycle, which is reported already
	}
	return v
}

func (s scope) Type(name string) *types.Type   { return s.find(name).typ }
func (s scope) Secrets(name string) *taint.Set { return s.find(name).secrets }
func (s scope) IsSecret(name string) bool      { return s.find(name).isSecret }

func (s scope) IsNode(name string) bool { return s.byID[name] != nil }

func (s scope) Names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for name := range s.locals {
			if !yield(name) {
				return
			}
		}
		for name := range s.byID {
			if !yield(name) {
				return
			}
		}
		yield(parentVariable)
	}
}
