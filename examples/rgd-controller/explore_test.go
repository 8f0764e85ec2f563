package main

import (
	"context"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/serve"
)

func TestExplore(t *testing.T) {
	clustertest.Explore(t, clustertest.Scenario{
		Setup: func(c *clustertest.Cluster) { c.Apply(string(ownCRD)) },
		Run: func(ctx context.Context, config *rest.Config) error {
			return serve.Run(ctx, config, serve.Options{Workers: 4})
		},
		Steps: []func(*clustertest.Cluster){
			func(c *clustertest.Cluster) { c.Load("sample/webapp.yaml") },
			func(c *clustertest.Cluster) { c.Load("sample/shop.yaml") },
			func(c *clustertest.Cluster) { c.SetStatus("Deployment", "shop", "{availableReplicas: 1}") },
			func(c *clustertest.Cluster) { c.Patch("WebApp", "shop", "{spec: {expose: false}}") },
			func(c *clustertest.Cluster) { c.Delete("WebApp", "shop") },
		},
		Runs: 15, Patience: 5 * time.Minute, Parallel: true, // one of each disturbance, to be quick
	})
}
