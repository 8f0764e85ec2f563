// Command flux runs the workload with Flux's ssa package.
//
// That has no graph, so it gets each parent's objects all at once, with a
// stand-in for the UIDs. It does not wait for them, and does not watch them.
package main

import (
	"context"
	"log"

	"github.com/fluxcd/pkg/ssa"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/bulkhead/bulkhead/bench/internal/bare"
)

func main() {
	ctrllog.SetLogger(logr.Discard())
	config, raw, err := bare.Connect()
	if err != nil {
		log.Fatal(err)
	}
	kube, err := client.New(config, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	manager := ssa.NewResourceManager(kube, nil, ssa.Owner{Field: bare.Manager, Group: "load.example.com"})
	manager.SetConcurrency(4) // the width of the graph
	log.Fatal(bare.Serve(raw, flux{manager}))
}

type flux struct{ manager *ssa.ResourceManager }

func (f flux) Apply(ctx context.Context, app *bare.App) (bare.Observed, error) {
	objects, err := render(app)
	if err == nil {
		_, err = f.manager.ApplyAll(ctx, objects, ssa.DefaultApplyOptions())
	}
	return bare.Observed{}, err
}

func (f flux) Delete(ctx context.Context, app *bare.App) error {
	objects, err := render(app)
	if err == nil {
		_, err = f.manager.DeleteAll(ctx, objects, ssa.DefaultDeleteOptions())
	}
	return err
}

func render(app *bare.App) (objects []*unstructured.Unstructured, err error) {
	for _, n := range bare.Nodes() {
		text, err := n.Render(app, &bare.Observed{ConfigUID: app.Metadata.UID, DeploymentUID: app.Metadata.UID})
		if err != nil {
			return nil, err
		}
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(text); err != nil {
			return nil, err
		}
		object.SetNamespace(app.Metadata.Namespace)
		objects = append(objects, object)
	}
	return objects, nil
}
