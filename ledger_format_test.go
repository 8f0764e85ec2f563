package bulkhead_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/graph"
)

// Clusters hold what this file has, so it is never written anew. A change that
// fails these tests would run a migration again, or leave a bucket behind.
const withLedger = "testdata/objects-ledger-v1.json"

// ledgerEngine returns a function that runs one pass of a new engine.
func (w *world) ledgerEngine(c *cloud, revision string) func() *bulkhead.Result {
	text, err := os.ReadFile("testdata/graph-ledger-v1.yaml")
	must(w.t, err)
	bucket := graph.External("bucket", graph.ExternalFuncs[unstructured.Unstructured, string, map[string]string]{
		Describe: func(*unstructured.Unstructured, graph.Deps) (string, string, error) { return "dumps", "cold", nil },
		Ensure: func(_ context.Context, name, class string) (map[string]string, error) {
			return map[string]string{"url": "s3://" + name}, c.do(func() { c.buckets[name] = class })
		},
		Delete: func(_ context.Context, _ *unstructured.Unstructured, name string) error {
			return c.do(func() { delete(c.buckets, name) })
		},
	})
	g := w.compile(w.parse(string(text)), bucket).WithRevision(revision)
	engine, err := bulkhead.New(w.Config(), g, bulkhead.Options{Name: "teams", SaveOutputs: true})
	must(w.t, err)
	return func() *bulkhead.Result {
		result, err := engine.Reconcile(w.t.Context(), w.Get("Team", "blue"))
		must(w.t, err)
		return result
	}
}

func marksOf(object *unstructured.Unstructured) []string {
	marks := object.GetFinalizers()
	for key, value := range object.GetAnnotations() {
		marks = append(marks, key+": "+value)
	}
	for _, entry := range object.GetManagedFields() {
		marks = append(marks, fmt.Sprint(entry.Manager, " ", entry.Operation, " /", entry.Subresource))
	}
	slices.Sort(marks)
	return marks
}

func TestTheLedgerIsWrittenAsItIsStored(t *testing.T) {
	inMemory(t, func(w *world) {
		w.Apply(teamCRD)
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, data: {v: given}}`)
		c := &cloud{buckets: map[string]string{}}
		for _, version := range []string{"v1", "v2"} {
			w.Apply(`{apiVersion: example.com/v1, kind: Team, metadata: {name: blue}, spec: {version: ` + version + `}}`)
			pass := w.ledgerEngine(c, "release-"+version)
			pass()
			w.SetStatus("Job", "migrate", jobCompleted)
			pass()
		}
		for _, stored := range storedObjects(w.t, withLedger) {
			if difference := cmp.Diff(marksOf(stored), marksOf(w.Get(stored.GetKind(), stored.GetName()))); difference != "" {
				w.t.Errorf("what we write on %s has changed (-stored +now):\n%s", stored.GetName(), difference)
			}
		}
	})
}

func TestAStoredLedgerIsObeyed(t *testing.T) {
	inMemory(t, func(w *world) {
		w.Apply(teamCRD)
		w.load(withLedger)
		c := &cloud{buckets: map[string]string{"dumps": "cold"}}
		pass := w.ledgerEngine(c, "release-v2")
		time.Sleep(59 * time.Minute)
		pass()
		w.now(c.called(0), holds(len(w.Requests().Writes()) == 0, "the upgrade wrote:\n%s", w.Requests().Writes()))

		w.Delete("Job", "migrate")
		w.Delete("ConfigMap", "seed-a")
		w.Delete("ConfigMap", "seed-b")
		w.Delete("ConfigMap", "a")
		w.Patch("Team", "blue", `{spec: {version: v1}}`)
		time.Sleep(2 * time.Minute)
		w.now(mentions(fmt.Sprint(pass().Nodes), "not ready within its deadline", "it stays failed"), c.called(0),
			w.gone("Job default/migrate"), w.gone("ConfigMap default/seed-a"), w.gone("ConfigMap default/seed-b"),
			w.has("ConfigMap default/a", "data.migrated", "2030-01-01T00:01:00Z"))

		w.Delete("Team", "blue")
		w.until(func() error { return holds(pass().TornDown, "it is not torn down")() })
		w.now(c.has("map[]"), w.gone("ConfigMap default/a"), w.gone("ConfigMap default/b"), w.gone("Secret default/login"), w.gone("ConfigMap default/slow"),
			w.has("ConfigMap default/shared", "data", "map[seen:yes v:given]"), w.has("ConfigMap default/backup", "data.to", "s3://dumps"))
	})
}

func TestADamagedLedgerHoldsUpATeardownUntilItIsAbandoned(t *testing.T) {
	story(t, func(w *world) {
		c := &cloud{}
		g := w.start(w.parse(aroundBucket), c.bucket(0))
		w.setApp("p", `{bucket: a}`)
		w.until(w.ready("p"))
		w.stop()
		w.patch("App p", toJSON(map[string]any{"metadata": map[string]any{"annotations": map[string]any{"bulkhead/ledger": strings.TrimSuffix(w.ledger(), "}")}}}))
		w.delete("Secret login")
		w.runWith(g, bulkhead.Options{}, 0)
		w.until(w.says("p", "reason:Failed", "is damaged"), w.alive("Secret login")) // a node that needs no ledger goes on
		w.silent()
		w.delete("App p")
		w.until(w.says("p", "reason:Deleting", "is damaged"))
		w.silent()
		w.now(w.alive("ConfigMap app"))
		w.patch("App p", `{metadata: {annotations: {`+bulkhead.AbandonAnnotation+`: "true"}}}`)
		w.until(w.gone("App p"), w.gone("ConfigMap app"), c.called(1))
	})
}

func TestDeletingACopyUndoesNothingOfTheOriginal(t *testing.T) {
	story(t, func(w *world) {
		c := &cloud{}
		w.share("input")
		g := w.start(w.parse(aroundBucket), w.parse(entry), c.bucket(0))
		w.setApp("p", `{bucket: a, v: one}`)
		w.until(w.ready("p"))
		w.stop()
		copied := w.get("App p")
		copied.SetName("q")
		w.create("kubectl", copied)
		w.delete("App q")
		w.runWith(g, bulkhead.Options{}, 0)
		w.until(w.gone("App q"))
		w.still(c.called(1), w.has("ConfigMap input", "data.p", "one"), w.alive("ConfigMap app"))
	})
}
