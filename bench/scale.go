package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/bulkhead/bulkhead/e2e/workload"
)

// scale runs the controller at two sizes of each thing that can grow.
func (b *bench) scale(ctx context.Context) {
	b.growth("parents", b.many, b.converge(ctx, convergence{ours, b.many / 10, 0}), b.converge(ctx, convergence{ours, b.many, 0}))

	play := func(what string, shape workload.Shape, more ...script) *workload.Run {
		return b.play(ctx, ours, fmt.Sprint(what, "-", shape.Children), workload.Options{Shape: shape, Quiet: b.quiet},
			append([]script{(*workload.Run).Converge}, more...)...)
	}
	b.growth("nodes", b.size, defineAndCreate(play("nodes", workload.Tree(b.size/10))), defineAndCreate(play("nodes", workload.Tree(b.size))))
	few, many := play("items", workload.Collection(b.size/10)), play("items", workload.Collection(b.size), (*workload.Run).EditItem)
	b.growth("items", b.size, createOnly(few), createOnly(many))
	if many != nil {
		writes := slices.DeleteFunc(many.Phases[workload.ChangeItem].Requests.Writes(), func(r workload.Request) bool { return r.Object.Resource == "loadapps" })
		b.table.add(row{name: fmt.Sprintf("Child writes for 1 changed item of %d", b.size), figures: figures{ours: float64(len(writes))}, target: atMost(1)})
	}
}

func createOnly(run *workload.Run) outcome {
	if run == nil {
		return nil
	}
	return new(run.Phases[workload.Create])
}

// defineAndCreate counts compiling too, since that grows with the nodes.
func defineAndCreate(run *workload.Run) outcome {
	phase := createOnly(run)
	if phase != nil {
		phase.CPU += run.Phases[workload.Define].CPU
	}
	return phase
}

func (b *bench) growth(what string, size int, small, large outcome) {
	if small != nil && large != nil {
		name := fmt.Sprintf("%d to %d %s", size/10, size, what)
		b.table.add(ratio(name+": controller CPU", "s", small.CPU.Seconds(), large.CPU.Seconds(), 12))
		b.table.add(ratio(name+": peak RSS", "MiB", float64(small.PeakRSS)/mebibyte, float64(large.PeakRSS)/mebibyte, 10))
	}
}

func ratio(name, unit string, small, large, limit float64) row {
	return row{name: fmt.Sprintf("%s (%s to %s %s)", name, number(small), number(large), unit), figures: figures{ours: large / small}, target: atMost(limit)}
}
