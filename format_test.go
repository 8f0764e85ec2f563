package bulkhead_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/graph"
)

var update = flag.Bool("update", false, "rewrite testdata/stored-v1.json")

// Clusters hold these marks, and users hold this graph. A change that fails this
// test needs a migration, or at the least rewrites every child after an upgrade.
func TestStoredFormat(t *testing.T) {
	const golden = "testdata/stored-v1.json"
	text, err := os.ReadFile("testdata/graph-v1.yaml")
	must(t, err)
	spec, err := graph.Parse("graph-v1.yaml", text)
	must(t, err)
	g, err := graph.Compile(t.Context(), spec, graph.Options{})
	must(t, err)
	cluster := clustertest.New(t)
	cluster.Apply(teamCRD)
	cluster.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: input}, data: {v: given}}`)
	cluster.Apply(`{apiVersion: example.com/v1, kind: Team, metadata: {name: blue, labels: {shard: a}}, spec: {members: [web], archive: true}}`)
	engine, err := bulkhead.New(cluster.Config(), g, bulkhead.Options{Name: "teams", SaveOutputs: true, Shard: "shard=a"})
	must(t, err)
	for _, spec := range []string{`{}`, `{archive: false}`} {
		cluster.Patch("Team", "blue", `{spec: `+spec+`}`)
		if result, err := engine.Reconcile(t.Context(), cluster.Get("Team", "blue")); err != nil || !result.IsReady() {
			t.Fatal(result, err)
		}
	}

	type marks struct {
		Labels, Annotations  map[string]string `json:",omitempty"`
		Finalizers, Managers []string          `json:",omitempty"`
	}
	stored := map[string]marks{}
	for _, at := range [][2]string{
		{"Team", "blue"}, {"Namespace", "blue"}, {"Secret", "blue/login"}, {"ConfigMap", "blue/settings"}, {"ConfigMap", "blue/archive"}, {"ServiceAccount", "web"},
	} {
		object := cluster.Get(at[0], at[1])
		var managers []string
		for _, entry := range object.GetManagedFields() {
			managers = append(managers, fmt.Sprint(entry.Manager, " ", entry.Operation, " /", entry.Subresource))
		}
		slices.Sort(managers)
		stored[at[0]+" "+at[1]] = marks{object.GetLabels(), object.GetAnnotations(), object.GetFinalizers(), managers}
	}
	got, err := json.MarshalIndent(stored, "", "  ")
	must(t, err)
	if got = append(got, '\n'); *update {
		must(t, os.WriteFile(golden, got, 0o644))
	}
	want, err := os.ReadFile(golden)
	must(t, err)
	if difference := cmp.Diff(string(want), string(got)); difference != "" {
		t.Errorf("what we write on objects has changed (-stored +now):\n%s", difference)
	}
	if got := bulkhead.PausedAnnotation + " " + bulkhead.AbandonAnnotation; got != "bulkhead/paused bulkhead/abandon" {
		t.Errorf("the annotations that people set are now %s", got)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
