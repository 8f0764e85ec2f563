// Package conditions gives an instance its state and conditions: kro's built-in
// ones, or those that a definition lists under status.conditions.
package conditions

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/celconv"
)

// Namespace is the name before the functions, which no node may have. Within an
// entry it is also a variable, which says whether the instance is taken to be ready.
const Namespace = "runtime"

// causeMark stands for the message of a built-in condition until the pass has one.
const causeMark = "\x00cause\x00"

func fieldNames() []string { return []string{"type", "status", "reason", "message"} }

// Options declares runtime.newCondition and runtime.condition.
func Options() []cel.EnvOption {
	condition := cel.MapType(cel.StringType, cel.StringType)
	return []cel.EnvOption{
		new(survey).macros(),
		cel.Function(Namespace+".newCondition", cel.Overload("new_condition", []*cel.Type{cel.DynType}, condition, cel.UnaryBinding(newCondition))),
		cel.Function(Namespace+".condition", cel.Overload("find_condition", []*cel.Type{cel.DynType, cel.StringType},
			cel.MapType(cel.StringType, cel.DynType), cel.BinaryBinding(findCondition))),
	}
}

// A survey notes what the macros meet while they expand.
type survey struct {
	types         []string // that are given as literals
	readsBuiltins bool
}

func (s *survey) macros() cel.EnvOption {
	return cel.Macros(cel.ReceiverMacro("newCondition", 1, s.expandNew), cel.ReceiverMacro("condition", 2, s.expandFind))
}

// expandNew quotes the keys of the argument.
func (s *survey) expandNew(f cel.MacroExprFactory, target ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
	if target.AsIdent() != Namespace {
		return nil, nil
	}
	var entries []ast.EntryExpr
	given := map[string]ast.Expr{}
	for _, e := range args[0].AsMap().Entries() {
		entry := e.AsMapEntry()
		key, quoted := literal(entry.Key())
		if !quoted {
			key = entry.Key().AsIdent()
		}
		if !slices.Contains(fieldNames(), key) || given[key] != nil {
			return nil, f.NewError(entry.Key().ID(), "the keys of a condition are type, status, reason and message, each once")
		}
		given[key] = entry.Value()
		entries = append(entries, f.NewMapEntry(f.NewLiteral(types.String(key)), entry.Value(), entry.IsOptional()))
	}
	if given["type"] == nil || given["status"] == nil {
		return nil, f.NewError(args[0].ID(), "expected a map literal with a type and a status")
	}
	if status, _ := literal(given["status"]); given["status"].Kind() == ast.LiteralKind && !isStatus(status) {
		return nil, f.NewError(given["status"].ID(), errStatus.Error())
	}
	if name, ok := literal(given["type"]); ok {
		s.types = append(s.types, name)
	}
	return f.NewCall(Namespace+".newCondition", f.NewMap(entries...)), nil
}

// expandFind spells a built-in condition out, for an instance that is ready and for one that is not.
func (s *survey) expandFind(f cel.MacroExprFactory, target ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
	if target.AsIdent() != Namespace {
		return nil, nil
	}
	if args[0].AsIdent() != "schema" {
		return f.NewCall(Namespace+".condition", args...), nil
	}
	if name, ok := literal(args[1]); ok && !isBuiltin(name) {
		return nil, f.NewError(args[1].ID(), "of schema, only InstanceManaged, GraphResolved, ResourcesReady and Ready can be read")
	}
	s.readsBuiltins = true
	text := func(value string) ast.Expr { return f.NewLiteral(types.String(value)) }
	within := func(key string, value ast.Expr) ast.Expr { return f.NewMap(f.NewMapEntry(text(key), value, false)) }
	instance := func(status metav1.ConditionStatus, reason string) ast.Expr {
		var list []ast.Expr
		for _, c := range builtins(metav1.Condition{Type: ready, Status: status, Reason: reason, Message: causeMark}) {
			var entries []ast.EntryExpr
			for i, value := range []string{c.Type, string(c.Status), c.Reason, c.Message} {
				entries = append(entries, f.NewMapEntry(text(fieldNames()[i]), text(value), false))
			}
			list = append(list, f.NewMap(entries...))
		}
		return within("status", within("conditions", f.NewList(list...)))
	}
	either := f.NewCall(operators.Conditional, f.NewIdent(Namespace),
		instance(metav1.ConditionTrue, bulkhead.ReasonReady), instance(metav1.ConditionFalse, reasonNotReady))
	return f.NewCall(Namespace+".condition", either, args[1]), nil
}

func literal(e ast.Expr) (string, bool) {
	text, ok := e.AsLiteral().(types.String)
	return string(text), ok
}

func newCondition(fields ref.Val) ref.Val {
	native, err := celconv.ToNative(fields)
	if err == nil {
		_, err = decode(native)
	}
	if err != nil {
		return types.NewErr("runtime.newCondition: %w", err)
	}
	return fields
}

// findCondition returns an object's condition, with "" for what it lacks.
func findCondition(object, name ref.Val) ref.Val {
	found := map[string]any{}
	if list, ok := member(member(object, "status"), "conditions").(traits.Lister); ok {
		for it := list.Iterator(); it.HasNext() == types.True; {
			if item := it.Next(); member(item, "type").Equal(name) == types.True {
				native, _ := celconv.ToNative(item)
				found, _ = native.(map[string]any)
				break
			}
		}
	}
	whole := map[string]any{"type": "", "status": "", "reason": "", "message": ""}
	for key, value := range found {
		if value != nil {
			whole[key] = value
		}
	}
	return celconv.FromNative(whole)
}

func member(object ref.Val, key string) ref.Val {
	if fields, ok := object.(traits.Mapper); ok {
		if value, found := fields.Find(types.String(key)); found {
			return value
		}
	}
	return types.NullValue
}

var errStatus = errors.New(`the status of a condition is "True", "False" or "Unknown"`)

func isStatus(text string) bool { return text == "True" || text == "False" || text == "Unknown" }

func decode(value any) (metav1.Condition, error) {
	fields, _ := value.(map[string]any)
	texts := map[string]string{}
	for _, name := range fieldNames() {
		text, ok := fields[name].(string)
		if !ok && fields[name] != nil {
			return metav1.Condition{}, fmt.Errorf("the %s of a condition is a string", name)
		}
		texts[name] = text
	}
	if texts["type"] == "" {
		return metav1.Condition{}, errors.New("expected a condition with a type")
	}
	if !isStatus(texts["status"]) {
		return metav1.Condition{}, errStatus
	}
	return metav1.Condition{Type: texts["type"], Status: metav1.ConditionStatus(texts["status"]), Reason: texts["reason"], Message: texts["message"]}, nil
}
