package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/bulkhead/bulkhead/e2e/workload"
)

const (
	soakLabel = "soak"
	// soakRounds is how often the gauges are read, each time once the controller has caught up.
	soakRounds = 20
)

// soak compares the last quarter of a long run with the second. In the first, the memory of deleted parents builds up.
func (b *bench) soak(ctx context.Context) {
	if b.soakFor <= 0 {
		return
	}
	var goroutines, heap, watches []float64
	churn := func(run *workload.Run, ctx context.Context) error {
		if err := run.Churn(ctx, b.soakFor/soakRounds); err != nil {
			return err
		}
		text, err := os.ReadFile(b.programs.gauges())
		if err != nil {
			return err
		}
		var running, live float64
		_, err = fmt.Sscan(string(text), &running, &live)
		goroutines, heap = append(goroutines, running), append(heap, live/mebibyte)
		watches = append(watches, float64(run.Phases[workload.Churning].Watches))
		return err
	}
	scripts := append([]script{(*workload.Run).Converge}, slices.Repeat([]script{churn}, soakRounds)...)
	if b.play(ctx, ours, soakLabel, workload.Options{Parents: b.many, Quiet: 2 * b.quiet}, scripts...) == nil {
		return
	}
	flat := func(what, unit string, readings []float64) {
		const quarter = soakRounds / 4
		median := func(part []float64) float64 { return slices.Sorted(slices.Values(part))[quarter/2] }
		b.table.add(ratio(fmt.Sprintf("Soak of %v: %s", b.soakFor, what), unit, median(readings[quarter:2*quarter]), median(readings[3*quarter:]), 1.1))
	}
	flat("live heap", "MiB", heap)
	flat("goroutines", "running", goroutines)
	flat("watches", "open", watches)
}
