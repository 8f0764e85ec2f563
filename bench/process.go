package main

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/google/cel-go/common/types"
	kroconversion "github.com/kubernetes-sigs/kro/pkg/cel/conversion"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/celconv"
	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/e2e/workload"
)

// inProcess calls the libraries' packages, with no controller around them.
func (b *bench) inProcess(ctx context.Context) {
	b.failed("in process", b.compareLibraries(ctx))
	if b.runs(ours) {
		b.walkGrowth(ctx, "nodes", workload.Tree)
		b.walkGrowth(ctx, "items", workload.Collection)
	}
}

func (b *bench) compareLibraries(ctx context.Context) (err error) {
	plane, err := controlplane.Start(controlplane.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plane.Stop()) }()
	our := newOurRenderer(ctx, workload.App(), workload.AppCRD())
	their, err := newKroRenderer(plane.Admin.Config, workload.App())
	if err != nil {
		return err
	}
	for _, r := range []renderer{our, their} {
		if err := r.compile(); err != nil {
			return err
		}
		if err := r.render(); err != nil {
			return err
		}
	}
	race := func(label string, calls map[string]call) map[string]cost {
		maps.DeleteFunc(calls, func(name string, _ call) bool { return !b.runs(name) })
		return b.race(ctx, label, calls)
	}

	costs := race("render", map[string]call{ours: our.render, kro: their.render})
	b.table.add(row{name: "Render the graph (µs)", figures: column(costs, microseconds), target: fractionOfKro(5), charted: true})
	b.table.add(row{name: "  allocations", figures: column(costs, func(c cost) float64 { return c.allocations })})
	costs = race("compile", map[string]call{ours: our.compile, kro: their.compile})
	b.table.add(row{name: "Compile the graph (ms)", figures: column(costs, milliseconds), target: times(kro, 1), charted: true})

	deployment := our.result.Object("deployment")
	deployment.SetUID("")
	value := types.DefaultTypeAdapter.NativeToValue(deployment.Object)
	costs = race("tonative", map[string]call{
		ours: func() error { _, err := celconv.ToNative(value); return err },
		kro:  func() error { _, err := kroconversion.GoNativeType(value); return err },
	})
	b.table.add(row{name: "ToNative of a Deployment (µs)", figures: column(costs, microseconds), target: times(kro, 1), charted: true})
	if !b.runs(ours) {
		return nil
	}
	return b.compareDiff(ctx, plane.Admin.Config, deployment)
}

// compareDiff asks both ways whether applying an unchanged Deployment would change it.
func (b *bench) compareDiff(ctx context.Context, config *rest.Config, desired *object) error {
	const manager, dryRun = "bench", "dry run"
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	apply := func(dryRun ...string) (*object, error) {
		return client.Resource(appsv1.SchemeGroupVersion.WithResource("deployments")).Namespace(metav1.NamespaceDefault).
			Apply(ctx, desired.GetName(), desired, metav1.ApplyOptions{FieldManager: manager, Force: true, DryRun: dryRun})
	}
	live, err := apply()
	if err != nil {
		return err
	}
	costs := b.race(ctx, "diff", map[string]call{
		dryRun: func() error { _, err := apply(metav1.DryRunAll); return err },
		ours: func() error {
			result, err := diff.Compare(desired, live, diff.Options{Manager: manager})
			if err == nil && len(result.Changes) > 0 {
				err = fmt.Errorf("want no change, have %v", result)
			}
			return err
		},
	})
	b.table.add(row{name: "Diff of a Deployment (µs)", figures: column(costs, microseconds), target: times(dryRun, 1)})
	return nil
}

// walkGrowth shows the graph's own growth, which a controller's fixed costs would hide.
func (b *bench) walkGrowth(ctx context.Context, what string, shape func(int) workload.Shape) {
	calls := map[string]call{}
	for name, size := range map[string]int{"small": b.size / 10, ours: b.size} {
		r := newOurRenderer(ctx, shape(size), nil)
		if b.failed(what, r.compile()) {
			return
		}
		calls[name] = r.render
	}
	if costs := b.race(ctx, "render-"+what, calls); costs != nil {
		name, small, large := fmt.Sprintf("%d to %d %s", b.size/10, b.size, what), costs["small"], costs[ours]
		b.table.add(ratio(name+": render time", "ms", milliseconds(small), milliseconds(large), 12))
		b.table.add(ratio(name+": allocated", "MiB", small.bytes/mebibyte, large.bytes/mebibyte, 10))
	}
}
