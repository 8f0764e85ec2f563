package docs_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead"
)

func TestWhatIsPrunedWhen(t *testing.T) {
	const section = "ownership#What is pruned when"
	w := newWorld(t)
	engine, err := bulkhead.New(w.Config(), compile(t, graphIn(t, section)), bulkhead.Options{Name: "apps"})
	must(t, err)
	var transcript strings.Builder
	passAfter := func(step string) {
		result, err := engine.Reconcile(t.Context(), w.Get("App", "shop"))
		must(t, err)
		_, children, _ := strings.Cut(result.String(), "\n")
		fmt.Fprintf(&transcript, "%s\n%s\n", step, children)
	}

	w.Apply(shop(`{version: 1, exposed: true}`))
	passAfter("1. shop is created, with version 1 and exposed")
	w.SetStatus("Deployment", "web", onePodRuns)
	w.Apply(shop(`{version: 2, exposed: true}`))
	passAfter("2. The version becomes 2")
	w.SetStatus("Deployment", "web", onePodRuns)
	passAfter("3. The new Pod is ready")
	w.Apply(shop(`{exposed: false}`))
	passAfter("4. The version is removed by mistake, and exposed becomes false")
	w.Delete("App", "shop")
	passAfter("5. shop is deleted")
	prints(t, section, transcript.String())
}

// restore makes the objects anew, without what a backup tool drops.
func (w *world) restore(namespace string, backup []*unstructured.Unstructured) {
	w.t.Helper()
	for _, saved := range backup {
		object := saved.DeepCopy()
		for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
			unstructured.RemoveNestedField(object.Object, "metadata", field)
		}
		delete(object.Object, "status")
		object.SetNamespace(namespace)
		text, err := object.MarshalJSON()
		must(w.t, err)
		w.Apply(string(text))
	}
}

func TestBackupAndRestore(t *testing.T) {
	story(t, func(w *world) {
		accounts, job := graphIn(w.t, eachItem), graphIn(w.t, migration)
		w.run(accounts, job)
		w.set(`{version: 1, members: [web, batch]}`)
		w.SetStatus("Job", "shop-migration", completed)
		w.says("Ready")
		backup := append(w.List("ServiceAccount"), w.List("App")...)

		same := newWorld(w.t)
		same.restore("default", backup)
		uid := same.field("ServiceAccount shop-web", ".metadata.uid")
		same.run(accounts, job)
		same.says("Ready")
		same.only("Job")
		same.Patch("App", "shop", `{spec: {members: [web]}}`)
		same.only("ServiceAccount", "shop-web")
		same.has("ServiceAccount shop-web", ".metadata.uid", uid)

		other := newWorld(w.t)
		other.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: other}}`)
		other.restore("other", backup)
		other.run(accounts, job)
		other.has("App other/shop", ".status.conditions[0].reason", "Failed")
		other.only("Job", "shop-migration")
	})
}
