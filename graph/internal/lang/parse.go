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
	if e.Spend(expressionCost+len(source)*sourceByteCost) != nil {
		return nil, nil
	}
	tree, issues := e.cel.Parse(source)
	if errs := issues.Errors(); len(errs) > 0 {
		// The rest follow from the first.
		return nil, []Issue{{Offset: offsetOf(source, errs[0]), Message: errs[0].Message + escapeHint(source)}}
	}
	p := &Parsed{Source: source, Free: e.findFree(tree.NativeRep().Expr()), tree: tree, checked: map[string]*Expr{}}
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

// visitBound calls fn for x and then all below it, with the names that loops bind there.
func visitBound(x ast.Expr, bound []string, fn func(x ast.Expr, bound []string)) {
	fn(x, bound)
	if x.Kind() != ast.ComprehensionKind {
		for _, operand := range children(x) {
			visitBound(operand, bound, fn)
		}
		return
	}
	loop := x.AsComprehension()
	visitBound(loop.IterRange(), bound, fn)
	visitBound(loop.AccuInit(), bound, fn)
	bound = append(bound, loop.AccuVar())
	visitBound(loop.Result(), bound, fn)
	bound = append(bound, loop.IterVar(), loop.IterVar2())
	visitBound(loop.LoopCondition(), bound, fn)
	visitBound(loop.LoopStep(), bound, fn)
}

// freeName returns the variable that an identifier stands for, unless a loop binds it.
func freeName(ident string, bound []string) (name string, isFree bool) {
	name, global := strings.CutPrefix(ident, ".")
	return name, global || !slices.Contains(bound, name)
}

func (e *Env) findFree(root ast.Expr) (free []string) {
	namespaces, seen := map[int64]bool{}, map[string]bool{}
	visitBound(root, nil, func(x ast.Expr, bound []string) {
		if e.isNamespacedCall(x) {
			namespaces[x.AsCall().Target().ID()] = true
		}
		if name, isFree := freeName(x.AsIdent(), bound); x.Kind() == ast.IdentKind && isFree && !seen[name] && !namespaces[x.ID()] {
			free, seen[name] = append(free, name), true
		}
	})
	return free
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
