package lang

import (
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
)

// Issue is a mistake in an expression.
type Issue struct {
	// Offset counts characters from the start of the source.
	Offset              int
	Message, Suggestion string
}

// Parsed is an expression whose types are not checked yet.
type Parsed struct {
	Source string
	// Free are the names that it reads and does not bind itself.
	Free []string

	tree    *cel.Ast // nil once checked, since checking rewrites it
	checked map[string]*Expr
}

// Parse reads an expression. Equal sources share their work.
func (e *Env) Parse(source string) (*Parsed, []Issue) {
	if p := e.parsed[source]; p != nil {
		return p, nil
	}
	tree, issues := e.cel.Parse(source)
	if errs := issues.Errors(); len(errs) > 0 {
		// The rest follow from the first.
		return nil, []Issue{{Offset: offsetOf(source, errs[0]), Message: errs[0].Message + escapeHint(source)}}
	}
	p := &Parsed{Source: source, tree: tree, checked: map[string]*Expr{}}
	e.findFree(tree.NativeRep().Expr(), nil, &p.Free)
	e.parsed[source] = p
	return p, nil
}

// escapeHint recognises the ${HOME} and ${name:-default} of other languages.
func escapeHint(source string) string {
	if strings.ContainsAny(source, ".([ \n") && !strings.Contains(source, ":-") {
		return ""
	}
	return "; write $${ for a literal ${"
}

func offsetOf(source string, err *cel.Error) int {
	offset := max(err.Location.Column(), 0)
	lines := strings.SplitAfter(source, "\n")
	for _, line := range lines[:min(max(err.Location.Line()-1, 0), len(lines))] {
		offset += len([]rune(line))
	}
	return offset
}

func (e *Env) findFree(x ast.Expr, bound []string, free *[]string) {
	switch x.Kind() {
	case ast.IdentKind:
		name, global := strings.CutPrefix(x.AsIdent(), ".")
		if (global || !slices.Contains(bound, name)) && !slices.Contains(*free, name) {
			*free = append(*free, name)
		}
	case ast.ComprehensionKind:
		loop := x.AsComprehension()
		e.findFree(loop.IterRange(), bound, free)
		e.findFree(loop.AccuInit(), bound, free)
		bound = append(bound, loop.AccuVar())
		e.findFree(loop.Result(), bound, free)
		bound = append(bound, loop.IterVar(), loop.IterVar2())
		e.findFree(loop.LoopCondition(), bound, free)
		e.findFree(loop.LoopStep(), bound, free)
	default:
		operands := children(x)
		if e.isNamespacedCall(x) {
			operands = operands[1:]
		}
		for _, operand := range operands {
			e.findFree(operand, bound, free)
		}
	}
}

// isNamespacedCall tells math.abs(x) from a method call on a variable.
func (e *Env) isNamespacedCall(x ast.Expr) bool {
	if x.Kind() != ast.CallKind || !x.AsCall().IsMemberFunction() {
		return false
	}
	call := x.AsCall()
	return call.Target().Kind() == ast.IdentKind && e.cel.HasFunction(call.Target().AsIdent()+"."+call.FunctionName())
}

// children returns the direct operands of x, a call's target first.
func children(x ast.Expr) []ast.Expr {
	var operands []ast.Expr
	switch x.Kind() {
	case ast.SelectKind:
		return []ast.Expr{x.AsSelect().Operand()}
	case ast.CallKind:
		if x.AsCall().IsMemberFunction() {
			operands = append(operands, x.AsCall().Target())
		}
		return append(operands, x.AsCall().Args()...)
	case ast.ListKind:
		return x.AsList().Elements()
	case ast.MapKind:
		for _, entry := range x.AsMap().Entries() {
			operands = append(operands, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
	case ast.StructKind:
		for _, field := range x.AsStruct().Fields() {
			operands = append(operands, field.AsStructField().Value())
		}
	case ast.ComprehensionKind:
		loop := x.AsComprehension()
		return []ast.Expr{loop.IterRange(), loop.AccuInit(), loop.LoopCondition(), loop.LoopStep(), loop.Result()}
	}
	return operands
}

// visit calls fn for x and all below it, operands first.
func visit(x ast.Expr, fn func(ast.Expr)) {
	for _, operand := range children(x) {
		visit(operand, fn)
	}
	fn(x)
}
