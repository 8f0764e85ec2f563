package compose

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/informer"
)

// A catalog has the graph of each Composition.
type catalog struct {
	registry *informer.Registry
	lease    *informer.Lease
	compiled sync.Map // by name
}

type entry struct {
	revision revision
	graph    *graph.Graph
}

// A revision tells one spec of an object from another.
type revision struct {
	uid        types.UID
	generation int64
}

func revisionOf(object *unstructured.Unstructured) revision {
	return revision{object.GetUID(), object.GetGeneration()}
}

var compositions = informer.Target{Kind: crossplane.WithKind("Composition")}

func newCatalog(registry *informer.Registry) (c *catalog, err error) {
	c = &catalog{registry: registry}
	c.lease, err = registry.Watch(compositions, informer.WatchOptions{
		OnEvent: func(event informer.Event) { c.compiled.Delete(event.Object.GetName()) },
	})
	return c, err
}

// onChange calls wake whenever graphFor may have a new answer, until the lease is released.
func (c *catalog) onChange(wake func()) (*informer.Lease, error) {
	return c.registry.Watch(compositions, informer.WatchOptions{
		OnEvent:  func(informer.Event) { wake() },
		OnHealth: func(informer.Health) { wake() },
	})
}

// graphFor returns the graph of the Composition that a composite names.
func (c *catalog) graphFor(ctx context.Context, composite *unstructured.Unstructured) (*graph.Graph, error) {
	name, _, _ := unstructured.NestedString(composite.Object, "spec", "compositionRef", "name")
	if name == "" {
		return nil, errors.New("spec.compositionRef is not set, and the definition has no defaultCompositionRef")
	}
	g, err := c.graph(ctx, name)
	if err == nil && g.Parent() != composite.GroupVersionKind() {
		err = fmt.Errorf("its compositeTypeRef is %s of %s", g.Parent().Kind, g.Parent().GroupVersion())
	}
	if err != nil {
		return nil, fmt.Errorf("composition %s: %w", name, err)
	}
	return g, nil
}

func (c *catalog) graph(ctx context.Context, name string) (*graph.Graph, error) {
	object, err := c.lease.Get("", name)
	if err != nil {
		return nil, err
	}
	if known, found := c.compiled.Load(name); found && known.(entry).revision == revisionOf(object) {
		return known.(entry).graph, nil
	}
	g, err := compile(ctx, object)
	if err == nil {
		c.compiled.Store(name, entry{revisionOf(object), g})
	}
	return g, err
}

// checkComposition gives a Composition itself a graph with no children, so that its Ready condition says whether it is valid.
func checkComposition(ctx context.Context, object *unstructured.Unstructured) (*graph.Graph, error) {
	if _, err := compile(ctx, object); err != nil {
		return nil, err
	}
	return graph.Compile(ctx, graph.Spec{}, graph.Options{})
}
