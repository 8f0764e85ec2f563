// Command floor sends only the writes that the workload cannot do without.
package main

import (
	"context"
	"encoding/json"
	"log"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/bench/internal/bare"
)

func main() {
	_, client, err := bare.Connect()
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(bare.Serve(client, floor{client, bare.Nodes()}))
}

type floor struct {
	client *rest.RESTClient
	nodes  []bare.Node
}

// Apply knows that the workload changes one field, and which child has it.
func (f floor) Apply(ctx context.Context, app *bare.App) (observed bare.Observed, err error) {
	nodes := f.nodes
	if app.Settled() {
		return observed, nil
	}
	if app.Metadata.Generation > 1 {
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(n bare.Node) bool { return n.ID != "flags" })
	}
	err = walk(ctx, nodes, needs, func(ctx context.Context, n bare.Node) error { return f.apply(ctx, app, n, &observed) })
	return observed, err
}

func (f floor) apply(ctx context.Context, app *bare.App, n bare.Node, observed *bare.Observed) error {
	body, err := n.Render(app, observed)
	if err != nil {
		return err
	}
	answer, err := f.client.Patch(types.ApplyPatchType).AbsPath(path(app, n)...).Param("fieldManager", bare.Manager).Body(body).DoRaw(ctx)
	if err != nil {
		return err
	}
	var live struct {
		Metadata bare.Metadata
		Spec     struct{ ClusterIP string }
	}
	err = json.Unmarshal(answer, &live)
	switch n.ID {
	case "config":
		observed.ConfigUID = live.Metadata.UID
	case "deployment":
		observed.DeploymentUID = live.Metadata.UID
	case "service":
		observed.ClusterIP = live.Spec.ClusterIP
	}
	return err
}

func (f floor) Delete(ctx context.Context, app *bare.App) error {
	neededBy := func(a, b bare.Node) bool { return needs(b, a) }
	return walk(ctx, f.nodes, neededBy, func(ctx context.Context, n bare.Node) error {
		return f.client.Delete().AbsPath(path(app, n)...).Do(ctx).Error()
	})
}

func needs(a, b bare.Node) bool { return slices.Contains(a.Needs, b.ID) }

// walk visits each node as soon as those that it waits for are done.
func walk(ctx context.Context, nodes []bare.Node, waitsFor func(a, b bare.Node) bool, visit func(context.Context, bare.Node) error) error {
	done := make([]chan struct{}, len(nodes))
	for i := range done {
		done[i] = make(chan struct{})
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, n := range nodes {
		group.Go(func() error {
			defer close(done[i])
			for j, other := range nodes {
				if waitsFor(n, other) {
					<-done[j]
				}
			}
			return visit(ctx, n)
		})
	}
	return group.Wait()
}

func path(app *bare.App, n bare.Node) []string {
	root := "/apis"
	if n.APIVersion == "v1" {
		root = "/api"
	}
	return []string{root, n.APIVersion, "namespaces", app.Metadata.Namespace, n.Resource, app.Name(n.ID)}
}
