package compose

import (
	"context"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/graph"
)

// claimGraph gives a claim one composite with the same spec, and copies the composite's status back.
func claimGraph(ctx context.Context, kind schema.GroupVersionKind, statusFields []string) (*graph.Graph, error) {
	const node = "composite"
	render := func(_ context.Context, claim *unstructured.Unstructured, _ graph.Deps) (*unstructured.Unstructured, error) {
		composite := &unstructured.Unstructured{Object: map[string]any{"spec": claim.Object["spec"]}}
		composite.SetGroupVersionKind(kind)
		composite.SetName(childName(claim, node))
		composite.SetAnnotations(usersOwn(claim.GetAnnotations()))
		labels := usersOwn(claim.GetLabels())
		labels["crossplane.io/claim-name"], labels["crossplane.io/claim-namespace"] = claim.GetName(), claim.GetNamespace()
		composite.SetLabels(labels)
		return composite, nil
	}
	output := func(field string, read func(composite *unstructured.Unstructured) any) graph.Spec {
		return graph.StatusFunc(field, func(_ *unstructured.Unstructured, deps graph.Deps) (any, error) {
			composite, err := graph.Get[unstructured.Unstructured](deps, node)
			if err != nil {
				return nil, err
			}
			return read(composite), nil
		})
	}
	parts := []graph.Spec{
		graph.Func(node, render, graph.Kinds(kind), graph.ReadyIf(func(composite *unstructured.Unstructured) bool {
			return condition(composite, "Ready")["status"] == "True"
		})),
		output("composite.name", func(composite *unstructured.Unstructured) any { return composite.GetName() }),
		output("composite.message", func(composite *unstructured.Unstructured) any { return condition(composite, "Ready")["message"] }),
	}
	for _, field := range statusFields {
		if field != "conditions" && field != "composite" && !strings.Contains(field, ".") {
			parts = append(parts, output(field, func(composite *unstructured.Unstructured) any { return path{"status", field}.get(composite.Object) }))
		}
	}
	return graph.Compile(ctx, graph.Build(parts...), graph.Options{})
}

// usersOwn returns labels or annotations without those of Kubernetes and its tools.
func usersOwn(entries map[string]string) map[string]string {
	own := map[string]string{}
	maps.Copy(own, entries)
	maps.DeleteFunc(own, func(key, _ string) bool {
		return strings.Contains("."+key, ".kubernetes.io/") || strings.Contains("."+key, ".k8s.io/")
	})
	return own
}
