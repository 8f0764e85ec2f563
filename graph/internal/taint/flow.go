package taint

import (
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// Variables gives the set of each variable.
type Variables func(name string) *Set

// With returns v with one more variable.
func (v Variables) With(name string, s *Set) Variables {
	return func(wanted string) *Set {
		if wanted == name {
			return s
		}
		return v(wanted)
	}
}

// Of returns the secret parts of an expression's result, and whether it handles
// a secret at all, in which case its errors may quote one. Whatever is computed
// from a secret is secret, even a comparison.
func Of(e ast.Expr, vars Variables) (result *Set, handles bool) {
	f := flow{globals: vars}
	result = f.of(e, vars)
	return result, f.handles || result != nil
}

type flow struct {
	globals Variables
	handles bool
}

func (f *flow) of(e ast.Expr, vars Variables) *Set {
	s := Bounded(f.compute(e, vars))
	// The error for a bad entry of a literal prints the entry.
	f.handles = f.handles || s.isWhole() || s != nil && (e.Kind() == ast.ListKind || e.Kind() == ast.MapKind)
	return s
}

func (f *flow) compute(e ast.Expr, vars Variables) *Set {
	var s *Set
	switch e.Kind() {
	case ast.IdentKind:
		if global, ok := strings.CutPrefix(e.AsIdent(), "."); ok {
			return f.globals(global)
		}
		return vars(e.AsIdent())
	case ast.SelectKind:
		operand := f.of(e.AsSelect().Operand(), vars)
		if e.AsSelect().IsTestOnly() {
			return shape(operand)
		}
		return operand.Get(e.AsSelect().FieldName())
	case ast.ListKind:
		for _, item := range e.AsList().Elements() {
			s = Union(s, List(f.of(item, vars)))
		}
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			key, value := entry.AsMapEntry().Key(), f.of(entry.AsMapEntry().Value(), vars)
			if name, ok := stringLiteral(key); ok {
				s = Union(s, Field(name, value))
			} else {
				s = Union(s, Union(Values(value), Mixed(f.of(key, vars))))
			}
		}
	case ast.StructKind:
		for _, field := range e.AsStruct().Fields() {
			s = Union(s, Mixed(f.of(field.AsStructField().Value(), vars)))
		}
	case ast.CallKind:
		return f.call(e.AsCall(), vars)
	case ast.ComprehensionKind:
		return f.loop(e.AsComprehension(), vars)
	}
	return s
}

// shape is the set of a fact about a value's keys or size.
func shape(s *Set) *Set {
	if s.isWhole() {
		return s
	}
	return nil
}

func stringLiteral(e ast.Expr) (string, bool) {
	if e.Kind() != ast.LiteralKind {
		return "", false
	}
	text, ok := e.AsLiteral().(types.String)
	return string(text), ok
}

func (f *flow) call(call ast.CallExpr, vars Variables) *Set {
	var args []*Set
	if call.IsMemberFunction() {
		args = append(args, f.of(call.Target(), vars))
	}
	var all *Set
	for _, arg := range call.Args() {
		args = append(args, f.of(arg, vars))
	}
	for _, arg := range args {
		all = Union(all, arg)
	}
	if all == nil {
		return nil
	}
	switch call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		if name, ok := stringLiteral(call.Args()[1]); ok {
			return args[0].Get(name)
		}
		return Union(args[0].anyChild(), Mixed(args[1]))
	case operators.Conditional:
		return Union(Mixed(args[0]), all)
	case operators.In:
		return Mixed(Union(args[0], args[1].Item()))
	case operators.Add, "dyn", "or", "orValue", "value", "optional.of", "merge", "deepMerge":
		return all
	case "first", "last":
		return args[0].Item()
	case "included":
		return nil
	case "size", "hasValue":
		return shape(all)
	case "healthy":
		f.handles = true // it may quote a malformed field
		return shape(all)
	}
	return Mixed(all)
}

func (f *flow) loop(loop ast.ComprehensionExpr, vars Variables) *Set {
	over, start := f.of(loop.IterRange(), vars), f.of(loop.AccuInit(), vars)
	inner := vars.With(loop.AccuVar(), start)
	if loop.HasIterVar2() {
		inner = inner.With(loop.IterVar(), shape(over)).With(loop.IterVar2(), over.anyChild())
	} else {
		inner = inner.With(loop.IterVar(), over.Item()) // or a map's keys, which are public
	}
	total := Union(Union(start, shape(over)), f.of(loop.LoopStep(), inner))
	return f.of(loop.Result(), vars.With(loop.AccuVar(), total))
}
