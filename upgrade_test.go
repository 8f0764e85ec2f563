package bulkhead_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/rollout"
)

// upgrade replaces the operator by one that has the graph of one release, and no other. A child is ready once it says which it runs.
func (w *world) upgrade(release string) {
	w.t.Helper()
	g := w.compile(w.parse(`resources:
- {id: child, readyWhen: ["${child.data.release == child.data.?runs.orValue('v1')}"], template: {apiVersion: v1, kind: ConfigMap,
    metadata: {name: "${schema.metadata.name}"}, data: {release: ` + release + `, v: "${schema.spec.v}"}}}`)).WithRevision(release)
	waves, err := rollout.New(w.config, schema.GroupVersionKind{Group: w.ns + ".test", Version: "v1", Kind: "App"}, rollout.Options{})
	must(w.t, err)
	must(w.t, waves.Roll(g, rollout.Schedule{Waves: "1,100%"}))
	w.runWith(g, bulkhead.Options{SelectGraph: waves.SelectGraph, Observer: bulkhead.Observer{OnPass: waves.OnPass}}, 0)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	engine, stopController := w.engine, w.stop
	running.Go(func() { _ = waves.Start(ctx, engine) }) // it only ends with its context
	w.stop = func() {
		cancel()
		running.Wait()
		stopController()
	}
}

func TestAnUpgradedOperatorWritesOnlyToTheAdmitted(t *testing.T) {
	story(t, func(w *world) {
		w.upgrade("v1")
		for _, app := range []string{"a", "b", "c"} {
			w.setApp(app, `{v: one}`)
			w.until(w.ready(app), w.remembers(app, `"ran":"v1"`))
		}
		w.stop()
		w.ResetRequests()
		w.setApp("b", `{v: two}`)
		w.patch("ConfigMap c", `{data: {v: drifted}}`)
		for range 2 { // the second knows of the first wave only from the parents
			w.upgrade("v2")
			w.until(w.has("ConfigMap a", "data.release", "v2"), w.says("c", "reason:NotAdmitted", "status:True"))
			w.still(w.has("ConfigMap b", "data", "map[release:v1 v:one]"), w.has("ConfigMap c", "data", "map[release:v1 v:drifted]"))
		}
		for _, write := range w.Requests().Writes() {
			w.now(holds(!slices.Contains([]string{"b", "c"}, write.Name) || write.Subresource == "status", "it wrote to a parent that is not admitted: %s", write))
		}

		w.patch("ConfigMap a", `{data: {runs: v2}}`)
		w.until(w.has("ConfigMap b", "data", "map[release:v2 v:two]"), w.has("ConfigMap c", "data", "map[release:v2 v:one]"))
		w.patch("ConfigMap b", `{data: {runs: v2}}`)
		w.patch("ConfigMap c", `{data: {runs: v2}}`)
		w.until(w.remembers("b", `"ran":"v2"`), w.remembers("c", `"ran":"v2"`))
		w.silent()
	})
}
