package informer

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/clustertest"
)

func TestWatchAllOnAnInMemoryCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := clustertest.New(t)
		cluster.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default}}`)
		lift := cluster.Forbid("Secret")
		all, err := start(t, cluster.Config(), Options{}).WatchAll(ClusterOptions{MetadataOnly: true})
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		if missing := all.Missing(); len(missing) != 1 || missing[0].Target.Kind.Kind != "Secret" || missing[0].Cause != Forbidden {
			t.Errorf("missing: %v", missing)
		}
		lift()
		time.Sleep(10 * time.Second)
		if _, err := all.Get(schema.GroupKind{Kind: "ConfigMap"}, "default", "a"); err != nil || len(all.Missing()) != 0 {
			t.Errorf("%v, missing: %v", err, all.Missing())
		}
	})
}
