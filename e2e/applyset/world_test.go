// Package applyset_test tries updates of single children on a real API server.
package applyset_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/manifest"
)

func TestMain(m *testing.M) { controlplane.Main(m) }

const manager = "tester"

var installKinds sync.Once

// A world is one test's namespace, with a parent and an applier.
type world struct {
	*clustertest.Cluster
	t       *testing.T
	ns      string
	admin   dynamic.Interface
	applier *applyset.Applier
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	plane := controlplane.Shared(t)
	quiet := rest.CopyConfig(plane.Admin.Config)
	quiet.WarningHandler = rest.NoWarnings{}
	w := &world{Cluster: clustertest.Wrap(t, plane.Admin.Config), t: t, ns: plane.Namespace(t), admin: dynamic.NewForConfigOrDie(quiet)}
	installKinds.Do(func() { w.Load("testdata/kinds.yaml") })
	w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: parent, namespace: ` + w.ns + `}}`)
	w.restart(w.Config())
	return w
}

// restart replaces the applier by one that remembers nothing.
func (w *world) restart(config *rest.Config) {
	w.t.Helper()
	var err error
	w.applier, err = applyset.New(config, applyset.Options{Name: manager})
	w.must(err)
}

func (w *world) pass(opts applyset.PassOptions, children ...applyset.Child) *applyset.Result {
	w.t.Helper()
	parent := w.Get("ConfigMap", w.ns+"/parent")
	w.ResetRequests()
	result, err := w.applier.Apply(w.t.Context(), parent, children, opts)
	w.must(err)
	return result
}

// try applies the set's only child.
func (w *world) try(child applyset.Child) applyset.ObjectResult {
	w.t.Helper()
	return w.pass(applyset.PassOptions{}, child).Objects[0]
}

func (w *world) plan(child applyset.Child) applyset.ObjectResult {
	w.t.Helper()
	return w.pass(applyset.PassOptions{DryRun: true}, child).Objects[0]
}

func (w *world) apply(child applyset.Child, want applyset.Action) applyset.ObjectResult {
	w.t.Helper()
	result := w.try(child)
	if result.Action != want {
		w.t.Fatalf("%v, want it %s\n%s", result, want, w.Requests())
	}
	return result
}

// settled checks that not even a new applier finds anything to write.
func (w *world) settled(children ...applyset.Child) {
	w.t.Helper()
	w.restart(w.Config())
	if w.pass(applyset.PassOptions{}, children...); len(w.Requests().Writes()) > 0 {
		w.t.Errorf("a settled pass wrote:\n%s", w.Requests().Writes())
	}
}

// child reads a manifest that has no name, and names it after the world.
func (w *world) child(text string) applyset.Child {
	w.t.Helper()
	content := map[string]any{}
	w.must(yaml.Unmarshal([]byte(text), &content))
	w.must(unstructured.SetNestedField(content, w.ns, "metadata", "name"))
	data, err := json.Marshal(content)
	w.must(err)
	doc := manifest.Read("", data)[0]
	w.must(doc.Err)
	return applyset.Child{Object: doc.Object}
}

func contentOf(child applyset.Child) *unstructured.Unstructured {
	content, _ := child.Object.(*unstructured.Unstructured)
	return content
}

func (w *world) client(child applyset.Child) dynamic.ResourceInterface {
	kind := contentOf(child).GroupVersionKind()
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	if kind.Kind == "StorageClass" {
		return w.admin.Resource(resource)
	}
	return w.admin.Resource(resource).Namespace(w.ns)
}

func (w *world) live(child applyset.Child) *unstructured.Unstructured {
	w.t.Helper()
	live, err := w.client(child).Get(w.t.Context(), contentOf(child).GetName(), metav1.GetOptions{})
	w.must(err)
	return live
}

// editByHand sends a merge patch, in YAML, as the manager "person".
func (w *world) editByHand(child applyset.Child, patch string) {
	w.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(patch))
	w.must(err)
	_, err = w.client(child).Patch(w.t.Context(), contentOf(child).GetName(), types.MergePatchType, data, metav1.PatchOptions{FieldManager: "person"})
	w.must(err)
}

// spell returns the JSON at a dotted path of a child's live object.
func (w *world) spell(child applyset.Child, path string) string {
	w.t.Helper()
	value, found, _ := unstructured.NestedFieldNoCopy(w.live(child).Object, strings.Split(path, ".")...)
	if !found {
		return "absent"
	}
	data, err := json.Marshal(value)
	w.must(err)
	return string(data)
}

func (w *world) mentions(text any, fragments ...string) {
	w.t.Helper()
	for _, fragment := range fragments {
		if !strings.Contains(fmt.Sprint(text), fragment) {
			w.t.Errorf("%q is not in:\n%v", fragment, text)
		}
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}
