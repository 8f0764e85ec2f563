package controller

import (
	"context"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/clustertest"
)

func TestExplore(t *testing.T) {
	var h *history // of the run under way, so the runs cannot be parallel
	create := func(c *clustertest.Cluster) {
		c.Apply(`{apiVersion: sql.example.com/v1alpha1, kind: Database, metadata: {name: orders},
  spec: {version: "16", members: 2, storage: 1Gi, finalBackupURL: "s3://vault/orders"}}`)
	}
	first := func(c *clustertest.Cluster) { startMember(c, "orders-0") }
	second := func(c *clustertest.Cluster) { startMember(c, "orders-1") }
	both := func(c *clustertest.Cluster) {
		first(c)
		second(c)
	}
	changeAll := func(c *clustertest.Cluster) {
		ageCertificate(c)
		c.Patch("Database", "orders", "{spec: {version: '17', passwordRotation: 1, storage: 2Gi, archiveDays: 30}}")
	}
	shrink := func(c *clustertest.Cluster) { c.Patch("Database", "orders", "{spec: {members: 1}}") }
	migrate := func(c *clustertest.Cluster) { completeJob(c, migration) }
	expire := func(c *clustertest.Cluster) { c.Delete("Job", migration) }
	remove := func(c *clustertest.Cluster) { c.Delete("Database", "orders") }
	backUp := func(c *clustertest.Cluster) {
		completeJob(c, backup)
		h.backedUp = true
	}

	clustertest.Explore(t, clustertest.Scenario{
		Setup: func(c *clustertest.Cluster) {
			h = newHistory()
			c.Load(databaseCRD, monitorCRD, catalog)
		},
		Run:       func(ctx context.Context, config *rest.Config) error { return runOperator(ctx, config, &h.store) },
		Steps:     []func(*clustertest.Cluster){create, both, migrate, expire, changeAll, first, second, migrate, shrink, remove, backUp},
		Invariant: func(c *clustertest.Cluster) error { return h.check(c) },
		Patience:  2 * time.Minute,
		Runs:      15, // one of each disturbance, to be quick
	})
}
