package bulkhead_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/manifest"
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

// The objects are all that the first release left in a cluster for this graph.
func TestWhatTheFirstReleaseStoredStaysOurs(t *testing.T) {
	text, err := os.ReadFile("testdata/graph-v1.yaml")
	must(t, err)
	inMemory(t, func(w *world) {
		w.Apply(teamCRD)
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: input}, data: {v: given}}`)
		w.load("testdata/objects-v1.json")
		engine, err := bulkhead.New(w.Config(), w.compile(w.parse(string(text))), bulkhead.Options{Name: "teams", SaveOutputs: true, Shard: "shard=a"})
		must(w.t, err)
		pass := func() *bulkhead.Result {
			result, err := engine.Reconcile(w.t.Context(), w.Get("Team", "blue"))
			must(w.t, err)
			return result
		}
		w.now(holds(pass().IsReady(), "it is not ready"), holds(len(w.Requests().Writes()) == 0, "the upgrade wrote:\n%s", w.Requests().Writes()))

		w.Patch("Team", "blue", `{spec: {members: [web], archive: false}}`)
		pass()
		w.now(w.gone("ServiceAccount default/batch"), w.alive("ServiceAccount default/web"), w.released("ConfigMap blue/archive"))

		w.Delete("Team", "blue")
		w.now(holds(pass().TornDown, "it is not torn down"), w.gone("ServiceAccount default/web"), w.gone("ConfigMap blue/settings"),
			w.released("Secret blue/login"), w.released("Namespace blue"))
	})
}

func storedObjects(t *testing.T, file string) (objects []*unstructured.Unstructured) {
	t.Helper()
	data, err := os.ReadFile(file)
	must(t, err)
	for _, doc := range manifest.Read(file, data) {
		must(t, doc.Err)
		objects = append(objects, doc.Object)
	}
	return objects
}

// load puts objects into the cluster with their status and their field managers.
func (w *world) load(file string) {
	w.t.Helper()
	for _, object := range storedObjects(w.t, file) {
		w.create("loader", object)
		if status := object.Object["status"]; status != nil && object.GetKind() != "Namespace" {
			w.SetStatus(object.GetKind(), object.GetName(), toJSON(status))
		}
		patch := toJSON(map[string]any{"metadata": map[string]any{"managedFields": object.GetManagedFields()}})
		_, err := w.client(object).Patch(w.t.Context(), object.GetName(), types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		must(w.t, err)
	}
}

func toJSON(value any) string {
	data, _ := json.Marshal(value) // it came from JSON
	return string(data)
}
