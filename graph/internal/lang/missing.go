package lang

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/traits"

	"github.com/bulkhead/bulkhead/celconv"
	"github.com/bulkhead/bulkhead/internal/fieldpath"
)

// MissingError says that an expression read data which is not there.
type MissingError struct {
	// Field is as the source spells it. It is empty if the key was computed.
	Field string
	cause error
}

func (e *MissingError) Error() string {
	if e.Field == "" {
		return e.cause.Error()
	}
	return e.Field + " is not set"
}

// diagnose finds the field behind cel-go's errors for missing data, which have
// no type of their own and are also given for a field of a string or number.
func (r *Run) diagnose(x *Expr, err error) error {
	message := err.Error()
	key, missing := strings.CutPrefix(message, "no such key: ")
	if !missing {
		key, missing = strings.CutPrefix(message, "index out of bounds: ")
	}
	if !missing && message != "optional.none() dereference" {
		return err
	}
	var found error
	visit(x.tree, func(e ast.Expr) {
		c, ok := chainOf(e)
		if found != nil || !ok || len(c.steps) == 0 || fmt.Sprint(c.steps[len(c.steps)-1]) != key || !slices.Contains(x.free, c.root) {
			return
		}
		found = r.lastStepError(c)
	})
	if found != nil {
		return found
	}
	return &MissingError{cause: err}
}

// lastStepError returns why the last step of c fails, or nil if it does not or is not reached.
func (r *Run) lastStepError(c chain) error {
	value := r.Variables.Value(c.root)
	for i, step := range c.steps {
		found := false
		switch container := value.(type) {
		case traits.Mapper:
			value, found = container.Find(celconv.FromNative(step))
		case traits.Lister:
			value = container.Get(celconv.FromNative(step))
			found = !types.IsError(value)
		case types.String, types.Int, types.Double, types.Bool:
			if i == len(c.steps)-1 {
				return fmt.Errorf("%s cannot be read: %s is of type %s", c, chain{c.root, c.steps[:i]}, value.Type().TypeName())
			}
		case types.Null:
		default:
			return nil
		}
		if !found && i < len(c.steps)-1 {
			return nil
		} else if !found {
			return &MissingError{Field: c.String()}
		}
	}
	return nil
}

// chain is a variable with constant keys and indexes after it.
type chain struct {
	root  string
	steps []any
}

func (c chain) String() string { return FormatPath(append([]any{c.root}, c.steps...)) }

func chainOf(e ast.Expr) (chain, bool) {
	var step any
	switch operands := children(e); {
	case e.Kind() == ast.IdentKind:
		return chain{root: e.AsIdent()}, true
	case e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly():
		step = e.AsSelect().FieldName()
	case e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.Index && operands[1].Kind() == ast.LiteralKind:
		switch literal := operands[1].AsLiteral().(type) {
		case types.String:
			step = string(literal)
		case types.Int:
			step = int(literal)
		}
	}
	if step == nil {
		return chain{}, false
	}
	c, ok := chainOf(children(e)[0])
	c.steps = append(c.steps, step)
	return c, ok
}

// FormatPath spells a path of string keys and int indexes.
func FormatPath(steps []any) string {
	var path fieldpath.Path
	for _, step := range steps {
		switch step := step.(type) {
		case string:
			path = path.Field(step)
		case int:
			path = path.Index(step)
		}
	}
	return path.String()
}
