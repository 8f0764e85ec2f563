// Package rgd_test runs the rgd-controller program against a real API server.
package rgd_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/manifest"
)

// patience is far beyond any promised time. Benchmarks measure those.
const patience = 2 * time.Minute

const (
	definitions = "ResourceGraphDefinition"
	crds        = "CustomResourceDefinition"
	worldLabel  = "world"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so the number of cores is the wrong limit.
	_ = flag.Set("test.parallel", "8")
	controlplane.Main(m)
}

// A world is one test's share of the server: a namespace, an API group, and a
// user for its controllers. In text, $NS and $GROUP stand for the first two.
type world struct {
	t         *testing.T
	plane     *controlplane.Plane
	admin     *clustertest.Cluster
	user      controlplane.User
	ns, group string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{t: t, plane: controlplane.Shared(t)}
	w.ns = w.plane.Namespace(t)
	w.group = w.ns + ".example.com"
	w.admin = clustertest.Wrap(t, w.plane.Admin.Config)
	w.admin.Timeout = patience
	w.user = w.plane.User(t,
		controlplane.Rule("get,list,watch,create,update", "apiextensions.k8s.io", "customresourcedefinitions"),
		controlplane.Rule("list,watch", "kro.run", "resourcegraphdefinitions"),
		controlplane.Rule("update", "kro.run", "resourcegraphdefinitions/status"),
		controlplane.Rule("get,create,update", "coordination.k8s.io", "leases"),
		controlplane.Rule("*", "", "configmaps", "serviceaccounts"),
		controlplane.Rule("*", "apps", "deployments"),
		controlplane.Rule("*", w.group, "*"))
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) eventually(check func() error) {
	w.t.Helper()
	controlplane.Eventually(w.t, patience, check)
}

func (w *world) expand(text string) string {
	return strings.NewReplacer("$NS", w.ns, "$GROUP", w.group, "\t", "  ").Replace(text)
}

// A ref names an object, which need not exist.
type ref struct {
	*world
	kind, name string
}

func (w *world) ref(kind, name string) ref { return ref{w, w.expand(kind), w.expand(name)} }
func (w *world) configMap(name string) ref { return w.ref("ConfigMap", "$NS/"+name) }

// apply applies one object.
func (w *world) apply(text string) ref {
	w.t.Helper()
	object := w.admin.Apply(w.expand(text))[0]
	return ref{w, object.GroupVersionKind().GroupKind().String(), nameOf(object)}
}

func nameOf(object *unstructured.Unstructured) string {
	return strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
}

// define applies a definition with a spec, labelled as this world's, and so is its CRD.
func (w *world) define(name, spec string) ref {
	w.t.Helper()
	doc := manifest.Read(name, []byte(w.expand(`
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: $NS-`+name+`, labels: {`+worldLabel+`: $NS}}
spec:`+spec)))[0]
	w.must(doc.Err)
	w.must(unstructured.SetNestedField(doc.Object.Object, w.ns, "spec", "schema", "metadata", "labels", worldLabel))
	text, err := doc.Object.MarshalJSON()
	w.must(err)
	return w.apply(string(text))
}

// instance applies an instance of a kind of the world's group.
func (w *world) instance(kind, name, spec string) ref {
	w.t.Helper()
	return w.apply(fmt.Sprintf("apiVersion: $GROUP/v1\nkind: %s\nmetadata: {name: %s, namespace: $NS}\nspec: %s", kind, name, spec))
}

func (r ref) get() *unstructured.Unstructured { r.t.Helper(); return r.admin.Get(r.kind, r.name) }
func (r ref) exists() bool                    { r.t.Helper(); return r.admin.Exists(r.kind, r.name) }
func (r ref) patch(patch string)              { r.t.Helper(); r.admin.Patch(r.kind, r.name, r.expand(patch)) }
func (r ref) delete()                         { r.t.Helper(); r.admin.Delete(r.kind, r.name) }

func (r ref) awaitGone() {
	r.t.Helper()
	r.eventually(func() error {
		if r.exists() {
			return fmt.Errorf("%s %s still exists", r.kind, r.name)
		}
		return nil
	})
}

func (r ref) await(what string, holds func(*unstructured.Unstructured) bool) {
	r.t.Helper()
	r.eventually(func() error {
		// One request, since the object may go between two.
		all := r.admin.List(r.kind)
		i := slices.IndexFunc(all, func(object *unstructured.Unstructured) bool { return nameOf(object) == r.name })
		if i < 0 {
			return fmt.Errorf("%s %s does not exist", r.kind, r.name)
		}
		object := all[i]
		if holds(object) {
			return nil
		}
		object.SetManagedFields(nil)
		text, _ := yaml.Marshal(object.Object)
		return fmt.Errorf("want %s, have:\n%s", what, text)
	})
}

// awaitFields waits until the object has the fields in some YAML. Null stands for absence.
func (r ref) awaitFields(fields string) {
	r.t.Helper()
	var want any
	r.must(yaml.Unmarshal([]byte(r.expand(fields)), &want))
	r.await(fields, func(object *unstructured.Unstructured) bool { return covers(object.Object, want) })
}

func covers(have, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := have.(map[string]any)
		for key, value := range want {
			if !covers(fields[key], value) {
				return false
			}
		}
		return fields != nil
	case []any:
		items, _ := have.([]any)
		for i := range min(len(want), len(items)) {
			if !covers(items[i], want[i]) {
				return false
			}
		}
		return len(items) == len(want)
	}
	return fmt.Sprint(have) == fmt.Sprint(want)
}

// awaitCondition waits for a condition of the present generation, whose message has a text.
func (r ref) awaitCondition(name, status, text string) {
	r.t.Helper()
	r.await(fmt.Sprintf("%s=%s with %q", name, status, text), func(object *unstructured.Unstructured) bool {
		all, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
		for _, c := range all {
			if covers(c, map[string]any{"type": name, "status": status, "observedGeneration": object.GetGeneration()}) {
				return strings.Contains(fmt.Sprint(c.(map[string]any)["message"]), r.expand(text))
			}
		}
		return false
	})
}

func (r ref) awaitReady() ref { r.t.Helper(); r.awaitCondition("Ready", "True", ""); return r }
