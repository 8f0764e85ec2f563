package lang

import (
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"github.com/bulkhead/bulkhead/celconv"
)

// A probe sees a value on its way, and may replace it.
type probe func(*Run, ref.Val) ref.Val

type probes map[int64]probe

func fixedCost(cost int) probe {
	return func(r *Run, value ref.Val) ref.Val {
		r.spend(cost)
		return value
	}
}

func weighKey(r *Run, key ref.Val) ref.Val {
	if _, isText := key.(types.String); isText {
		r.spend(2 * hashing(key))
	} else {
		r.spend(r.weighByLevel(key)) // an error prints it
	}
	return key
}

// weighEntries charges for a map whose entries are copied into another.
func weighEntries(r *Run, entries ref.Val) ref.Val {
	r.spend(shallow(entries) + ordering(entries))
	return entries
}

// weighUnlessOptional charges for the error of [?value], which prints the value.
func weighUnlessOptional(r *Run, value ref.Val) ref.Val {
	if _, isOptional := value.(*types.Optional); !isOptional {
		r.spend(r.weighByLevel(value))
	}
	return value
}

// weighField charges for a value that becomes a protobuf message, which has several objects for each part.
func weighField(r *Run, value ref.Val) ref.Val {
	r.spend(r.weigh(value) * listCost)
	return value
}

func weighResult(r *Run, value ref.Val) ref.Val {
	r.spend(shallow(value))
	return value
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
