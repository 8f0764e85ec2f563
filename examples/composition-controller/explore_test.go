package main

import (
	"testing"
	"time"

	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/examples/composition-controller/compose"
)

const runtimeConfigs = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: deploymentruntimeconfigs.pkg.crossplane.io},
  spec: {group: pkg.crossplane.io, scope: Cluster, names: {kind: DeploymentRuntimeConfig, plural: deploymentruntimeconfigs}, versions: [
    {name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

func TestExplore(t *testing.T) {
	clustertest.Explore(t, clustertest.Scenario{
		Setup: func(c *clustertest.Cluster) { c.Apply(runtimeConfigs) },
		Run:   compose.Run,
		Steps: []func(*clustertest.Cluster){
			func(c *clustertest.Cluster) { c.Load("sample/platform.yaml") },
			func(c *clustertest.Cluster) { c.Load("sample/claim.yaml") },
			func(c *clustertest.Cluster) { c.Patch("Stack", "shop", "{spec: {owner: support}}") },
			func(c *clustertest.Cluster) { c.Delete("Stack", "shop") },
		},
		Runs: 15, Patience: 5 * time.Minute, Parallel: true, // one of each disturbance, to be quick
	})
}
