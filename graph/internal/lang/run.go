package lang

import (
	"slices"
	"time"

	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
)

// Variables gives the values of a Run. A variable that is not available is a CEL error value.
type Variables interface {
	// Value returns nil for an unknown name.
	Value(name string) ref.Val
}

// Run evaluates expressions on one budget. It is not safe for concurrent use.
type Run struct {
	Budget
	Variables Variables
	// After reports whether a time has come. Nil asks the clock.
	After func(time.Time) bool

	arguments map[*pricedCall][]ref.Val
	patterns  map[string]*pattern
}

// Eval evaluates x. Data that is not there gives a [*MissingError].
func (r *Run) Eval(x *Expr) (ref.Val, error) {
	if err := r.Spend(x.cost); err != nil {
		return nil, err
	}
	value, _, err := x.program.Eval((*activation)(r))
	if r.stopped != nil {
		return nil, r.stopped
	} else if err != nil {
		return nil, r.diagnose(x, err)
	}
	return value, nil
}

// Keep charges for a value that outlives the run.
func (r *Run) Keep(value ref.Val) (ref.Val, error) { return settled(value), r.Spend(r.weigh(value)) }

// spend unwinds with a panic, which cel-go expects: `|| true` would swallow an error value.
func (r *Run) spend(cost int) {
	if err := r.Spend(cost); err != nil {
		panic(interpreter.EvalCancelledError{Message: err.Error(), Cause: interpreter.CostLimitExceeded})
	}
}

// argumentsOf needs one slot for each call, as CEL has no recursion.
func (r *Run) argumentsOf(call *pricedCall) []ref.Val {
	if r.arguments == nil {
		r.arguments = map[*pricedCall][]ref.Val{}
	}
	args := r.arguments[call]
	if args == nil {
		args = slices.Clone(call.literals)
		r.arguments[call] = args
	}
	return args
}

type activation Run

func (a *activation) Parent() interpreter.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	if name == probeFunction {
		return (*Run)(a), true
	}
	value := a.Variables.Value(name)
	return value, value != nil
}
