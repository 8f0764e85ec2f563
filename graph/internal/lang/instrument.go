package lang

import (
	"maps"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"github.com/bulkhead/bulkhead/celconv"
)

// cel-go's own cost tracking charges after a call has allocated, does not see
// the size of lazy lists, and slows down with the length of a loop. So probes
// are planted in the expression instead. They charge before the work is done,
// and also put maps in order.

const probeFunction = "@probe"

// A probe sees a value on its way, and may replace it.
type probe func(*Run, ref.Val) ref.Val

type probes map[int64]probe

type instrumenter struct {
	ast.ExprFactory
	types      map[int64]*types.Type
	references map[int64]*ast.ReferenceInfo
	nextID     int64
	probes     probes
}

// instrument returns a copy of checked with probes planted.
func instrument(checked *ast.AST) (*ast.AST, probes) {
	in := instrumenter{ast.NewExprFactory(), maps.Clone(checked.TypeMap()), maps.Clone(checked.ReferenceMap()), ast.MaxID(checked), probes{}}
	root := in.CopyExpr(checked.Expr())
	visit(root, func(x ast.Expr) {
		switch x.Kind() {
		case ast.CallKind:
			in.call(x)
		case ast.ComprehensionKind:
			in.loop(x)
		case ast.MapKind:
			in.plant(x, fixedCost(mapCost+len(x.AsMap().Entries())*itemCost))
		case ast.ListKind:
			in.plant(x, fixedCost(listCost+len(x.AsList().Elements())*itemCost))
		}
	})
	return ast.NewCheckedAST(ast.NewAST(root, checked.SourceInfo()), in.types, in.references), in.probes
}

// plant turns x into a probe around what it was.
func (in *instrumenter) plant(x ast.Expr, p probe) {
	in.nextID++
	inner := in.NewUnspecifiedExpr(in.nextID)
	inner.SetKindCase(x)
	if reference, found := in.references[x.ID()]; found {
		in.references[inner.ID()] = reference
		delete(in.references, x.ID())
	}
	in.types[inner.ID()] = in.types[x.ID()]
	if earlier, found := in.probes[x.ID()]; found {
		in.probes[inner.ID()] = earlier
	}
	in.probes[x.ID()] = p
	x.SetKindCase(in.NewCall(x.ID(), probeFunction, inner))
}

func fixedCost(cost int) probe {
	return func(r *Run, value ref.Val) ref.Val {
		r.spend(cost)
		return value
	}
}

func (in *instrumenter) loop(x ast.Expr) {
	loop := x.AsComprehension()
	steps := turnCost
	visit(loop.LoopStep(), func(ast.Expr) { steps++ })
	in.plant(loop.LoopCondition(), fixedCost(steps))
	in.plant(loop.IterRange(), func(r *Run, over ref.Val) ref.Val {
		if _, isMap := over.(traits.Mapper); isMap {
			r.spend(size(over) * itemCost)
		}
		return celconv.Ordered(over)
	})
}

func (in *instrumenter) call(x ast.Expr) {
	name, args := x.AsCall().FunctionName(), children(x)
	if isConstantTime(name) || len(args) == 0 || isAccumulator(args[0]) {
		return
	}
	if price := priceOf(name); price != nil {
		in.priceTogether(args, price)
	} else {
		for _, arg := range args {
			if !in.isScalar(arg) {
				in.plant(arg, weighArgument)
			}
		}
	}
	if kind := in.types[x.ID()].Kind(); name == operators.Add && (kind == types.ListKind || kind == types.DynKind) {
		in.plant(x, flatten)
	}
}

func isAccumulator(x ast.Expr) bool { return x.Kind() == ast.IdentKind && x.AsIdent() == "@result" }

func (in *instrumenter) isScalar(x ast.Expr) bool {
	switch in.types[x.ID()].Kind() {
	case types.BoolKind, types.IntKind, types.UintKind, types.DoubleKind, types.TimestampKind, types.DurationKind:
		return true
	}
	return false
}

func weighArgument(r *Run, arg ref.Val) ref.Val {
	r.spend(r.weigh(arg))
	return settled(arg)
}

// settled undoes cel.bind's habit of taking an empty list for an accumulator,
// which + would then append to in place.
func settled(value ref.Val) ref.Val {
	if growing, ok := value.(traits.MutableLister); ok {
		return growing.ToImmutableList()
	}
	return value
}

// priceTogether collects the arguments of a call and charges as the last one arrives.
func (in *instrumenter) priceTogether(args []ast.Expr, price price) {
	call := &pricedCall{literals: make([]ref.Val, len(args))}
	last := 0
	for i, arg := range args {
		// Literals stay bare, so that a regular expression is compiled once.
		if i > 0 && arg.Kind() == ast.LiteralKind {
			call.literals[i] = arg.AsLiteral()
		} else {
			last = i
		}
	}
	for i, arg := range args {
		if call.literals[i] != nil {
			continue
		}
		in.plant(arg, func(r *Run, value ref.Val) ref.Val {
			values := r.argumentsOf(call)
			values[i] = settled(value)
			if i == last {
				r.spend(price(r, values))
			}
			return values[i]
		})
	}
}

type pricedCall struct{ literals []ref.Val }

// flatten makes a sum of lists a real list, since reading a lazy one gets slower with each +.
func flatten(_ *Run, value ref.Val) ref.Val {
	list, ok := value.(traits.Lister)
	if !ok {
		return value
	}
	items := make([]ref.Val, size(list))
	for i := range items {
		items[i] = list.Get(types.Int(i))
	}
	return types.NewRefValList(celconv.Adapter{}, items)
}

func (p probes) decorate(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	if call, ok := step.(interpreter.InterpretableCall); ok && call.Function() == probeFunction {
		return &probeStep{call.ID(), call.Args()[0], p[call.ID()]}, nil
	}
	return step, nil
}

type probeStep struct {
	id    int64
	inner interpreter.InterpretableV2
	probe probe
}

func (s *probeStep) ID() int64 { return s.id }

func (s *probeStep) Eval(vars interpreter.Activation) ref.Val {
	return s.Exec(interpreter.AsFrame(vars))
}

func (s *probeStep) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	run, _ := frame.ResolveName(probeFunction)
	return s.probe(run.(*Run), s.inner.Exec(frame))
}
