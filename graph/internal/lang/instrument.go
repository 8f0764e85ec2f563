package lang

import (
	"maps"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/bulkhead/bulkhead/celconv"
)

// cel-go's own cost tracking charges after a call has allocated, does not see
// the size of lazy lists, and slows down with the length of a loop. So probes
// are planted in the expression instead. They charge before the work is done,
// and also put maps in order.

const (
	probeFunction = "@probe"
	// What the macros of loops expand to.
	accumulator = "@result"
	mapInsert   = "cel.@mapInsert"
)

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
			for _, entry := range x.AsMap().Entries() {
				in.key(entry.AsMapEntry().Key())
				if entry.AsMapEntry().IsOptional() {
					in.plant(entry.AsMapEntry().Value(), weighUnlessOptional)
				}
			}
			in.plant(x, fixedCost(mapCost+len(x.AsMap().Entries())*itemCost))
		case ast.ListKind:
			for _, i := range x.AsList().OptionalIndices() {
				in.plant(x.AsList().Elements()[i], weighUnlessOptional)
			}
			in.plant(x, fixedCost(listCost+len(x.AsList().Elements())*itemCost))
		case ast.StructKind:
			for _, field := range children(x) {
				in.plant(field, weighField)
			}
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

// steps is what evaluating x once costs, beside what its probes charge.
func steps(x ast.Expr) (count int) {
	visit(x, func(e ast.Expr) {
		count += 1 + hashing(e.AsLiteral()) + len(e.AsSelect().FieldName())/bytesPerUnit/scanDiscount
	})
	return count
}

func (in *instrumenter) loop(x ast.Expr) {
	loop := x.AsComprehension()
	in.plant(loop.LoopCondition(), fixedCost(turnCost+steps(loop.LoopStep())))
	in.plant(loop.IterRange(), func(r *Run, over ref.Val) ref.Val {
		r.spend(ordering(over))
		return celconv.Ordered(over)
	})
}

func (in *instrumenter) call(x ast.Expr) {
	name, args := x.AsCall().FunctionName(), children(x)
	if answer := answerTo(in.references[x.ID()]); answer != nil {
		delete(in.references, x.ID())
		in.probes[x.ID()] = answer
		x.SetKindCase(in.NewCall(x.ID(), probeFunction, args[0]))
		return
	}
	switch price := priceOf(name); {
	case name == operators.Index, name == operators.OptIndex, name == mapInsert && len(args) == 3:
		in.key(args[1])
	case name == mapInsert:
		in.plant(args[1], weighEntries)
	case isConstantTime(name) || len(args) == 0:
	case isAccumulator(args[0]):
		return
	case takesPattern(name):
		in.priceTogether(args, matchPrice(name, len(args) > 1 && args[1].Kind() == ast.LiteralKind))
	case price != nil:
		in.priceTogether(args, price)
	default:
		for _, arg := range args {
			if !in.isScalar(arg) {
				in.plant(arg, weighArgument)
			}
		}
	}
	if language, _ := base(); !language.HasFunction(name) { // a caller's, which may make much from little
		in.plant(x, weighResult)
	}
	if kind := in.types[x.ID()].Kind(); name == operators.Add && (kind == types.ListKind || kind == types.DynKind) {
		in.plant(x, flatten)
	}
}

func (in *instrumenter) key(x ast.Expr) {
	if x.Kind() != ast.LiteralKind && !in.isScalar(x) {
		in.plant(x, weighKey)
	}
}

func isAccumulator(x ast.Expr) bool { return x.Kind() == ast.IdentKind && x.AsIdent() == accumulator }

func (in *instrumenter) isScalar(x ast.Expr) bool {
	switch in.types[x.ID()].Kind() {
	case types.BoolKind, types.IntKind, types.UintKind, types.DoubleKind, types.TimestampKind, types.DurationKind:
		return true
	}
	return false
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
