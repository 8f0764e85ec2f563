package lang

import (
	"fmt"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// comparisonsWithNull lets a value of any type be compared with null, where CEL's checker allows only objects.
func comparisonsWithNull() cel.EnvOption {
	macro := func(operator string) cel.Macro {
		return cel.GlobalMacro(operator, 2, func(f cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
			i := slices.IndexFunc(args, func(arg ast.Expr) bool { return arg.AsLiteral() == types.NullValue })
			if i < 0 {
				return nil, nil
			}
			operands := slices.Clone(args)
			operands[i] = f.NewCall("dyn", args[i])
			return f.NewCall(operator, operands...), nil
		})
	}
	return cel.Macros(macro(operators.Equals), macro(operators.NotEquals))
}

// An editor changes an expression that is parsed and not checked yet.
type editor struct {
	root   ast.Expr
	info   *ast.SourceInfo
	nextID int64
}

func newEditor(tree *ast.AST) *editor {
	return &editor{tree.Expr(), tree.SourceInfo(), ast.MaxID(tree)}
}

// wrap turns x into a call of function on what it was.
func (ed *editor) wrap(x ast.Expr, function string) {
	ed.nextID++
	factory := ast.NewExprFactory()
	inner := factory.NewUnspecifiedExpr(ed.nextID)
	inner.SetKindCase(x)
	if offsets, found := ed.info.GetOffsetRange(x.ID()); found {
		ed.info.SetOffsetRange(inner.ID(), offsets)
	}
	x.SetKindCase(factory.NewCall(x.ID(), function, inner))
}

// decodeSecretData decodes a Secret's value for the calls that would else be refused.
func (ed *editor) decodeSecretData(scope Scope) {
	visitSecretReads(ed.root, scope, func(call ast.CallExpr, _ chain) {
		if call.FunctionName() == "string" || call.FunctionName() == "encode" && call.Target().AsIdent() == "base64" {
			ed.wrap(call.Args()[0], "base64.decode")
		}
	})
}

// stringsOfBase64 finds each string(secret.data.key). It does nothing, yet reads as if it decoded.
func stringsOfBase64(root ast.Expr, scope Scope) (issues []Issue) {
	visitSecretReads(root, scope, func(call ast.CallExpr, read chain) {
		if call.FunctionName() == "string" {
			issues = append(issues, Issue{
				Message:    fmt.Sprintf("%s is already a string, in base64", read),
				Suggestion: fmt.Sprintf("string(base64.decode(%s))", read),
			})
		}
	})
	return issues
}

// visitSecretReads finds the calls whose one argument is secret.data.key.
func visitSecretReads(root ast.Expr, scope Scope, found func(ast.CallExpr, chain)) {
	visitBound(root, nil, func(x ast.Expr, bound []string) {
		if x.Kind() != ast.CallKind || len(x.AsCall().Args()) != 1 {
			return
		}
		read, ok := chainOf(x.AsCall().Args()[0])
		if name, isFree := freeName(read.root, bound); ok && isFree && scope.IsSecret(name) && len(read.steps) == 2 && read.steps[0] == "data" {
			found(x.AsCall(), read)
		}
	})
}
