package applyset_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/manifest"
)

// A world is a cluster in memory, on fake time, with the parent App default/p.
type world struct {
	*clustertest.Cluster
	t       *testing.T
	admin   dynamic.Interface
	applier *applyset.Applier
	// before runs ahead of each of the applier's requests.
	before func(*http.Request)
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Cluster: clustertest.New(t), t: t, before: func(*http.Request) {}}
		w.admin = dynamic.NewForConfigOrDie(w.AdminConfig())
		w.Apply(definition("App") + "\n---\n{apiVersion: example.com/v1, kind: App, metadata: {name: p}, spec: {revision: 0, unknownToGo: true}}")
		w.restart(applyset.Options{})
		test(w)
	})
}

func definition(kind string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: %[2]s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, strings.ToLower(kind), kind)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (w *world) restart(opts applyset.Options) {
	config := w.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			w.before(r)
			return next.RoundTrip(r)
		})
	})
	opts.Name, opts.Finalizer = "test", true
	var err error
	w.applier, err = applyset.New(config, opts)
	w.must(err)
}

// once runs f just before the next request of a method whose path ends in a name.
func (w *world) once(method, name string, f func()) {
	w.before = func(r *http.Request) {
		if r.Method == method && strings.HasSuffix(r.URL.Path, "/"+name) {
			w.before = func(*http.Request) {}
			f()
		}
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) object(text string) *unstructured.Unstructured {
	doc := manifest.Read("", []byte(text))[0]
	w.must(doc.Err)
	return doc.Object
}

// plain spells a core object that is given as "Kind name" or "Kind namespace/name", with more fields.
func plain(object, rest string) string {
	kind, name, _ := strings.Cut(object, " ")
	if namespace, short, found := strings.Cut(name, "/"); found {
		name = short + ", namespace: " + namespace
	}
	return fmt.Sprintf(`{apiVersion: v1, kind: %s, metadata: {name: %s}, %s}`, kind, name, rest)
}

func (w *world) children(objects ...string) (children []applyset.Child) {
	for _, object := range objects {
		children = append(children, applyset.Child{Object: w.object(plain(object, ""))})
	}
	return children
}

func (w *world) parent() *unstructured.Unstructured { return w.Get("App", "p") }

func (w *world) apply(children ...applyset.Child) *applyset.Result {
	w.t.Helper()
	result, err := w.applier.Apply(w.t.Context(), w.parent(), children, applyset.PassOptions{})
	w.must(err)
	return result
}

func (w *world) tearDown() *applyset.Result {
	w.t.Helper()
	result, err := w.applier.Teardown(w.t.Context(), w.parent(), applyset.PassOptions{})
	w.must(err)
	return result
}

// expect checks that a result's text has all the fragments.
func (w *world) expect(result *applyset.Result, fragments ...string) {
	w.t.Helper()
	text := fmt.Sprintln(result.Objects, result.Errors, result.Warnings)
	for _, fragment := range fragments {
		if !strings.Contains(text, fragment) {
			w.t.Errorf("%q is not in: %s", fragment, text)
		}
	}
}

func (w *world) check(ok bool, format string, args ...any) {
	w.t.Helper()
	if !ok {
		w.t.Errorf(format, args...)
	}
}

func (w *world) resource(kind schema.GroupVersionKind) dynamic.NamespaceableResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return w.admin.Resource(resource)
}

// restore creates an object as a backup tool does: with its labels and annotations, and nothing of the server's.
func (w *world) restore(object *unstructured.Unstructured) {
	object = object.DeepCopy()
	for _, field := range []string{"uid", "resourceVersion", "managedFields"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	_, err := w.resource(object.GroupVersionKind()).Namespace(object.GetNamespace()).Create(w.t.Context(), object, metav1.CreateOptions{FieldManager: "backup"})
	w.must(err)
}

var kinds = []schema.GroupVersionKind{{Version: "v1", Kind: "ConfigMap"}, {Version: "v1", Kind: "Secret"}, {Version: "v1", Kind: "ServiceAccount"}}

// A snapshot is a cache that moves only when it is told to.
type snapshot map[schema.GroupVersionKind]*unstructured.UnstructuredList

func (s snapshot) refresh(w *world, kinds ...schema.GroupVersionKind) snapshot {
	for _, kind := range kinds {
		list, err := w.resource(kind).List(w.t.Context(), metav1.ListOptions{})
		w.must(err)
		s[kind] = list
	}
	return s
}

func (s snapshot) Members(_ context.Context, kind schema.GroupVersionKind, namespace, id string) (*unstructured.UnstructuredList, error) {
	if s[kind] == nil {
		return nil, applyset.ErrNotCached
	}
	list := s[kind].DeepCopy()
	list.Items = slices.DeleteFunc(list.Items, func(o unstructured.Unstructured) bool {
		return o.GetNamespace() != namespace || o.GetLabels()[applyset.PartOfLabel] != id
	})
	return list, nil
}

func (s snapshot) Kinds() []schema.GroupVersionKind { return kinds }

func (s snapshot) Namespaces(kind schema.GroupVersionKind, id string) (namespaces []string) {
	if s[kind] == nil {
		return nil
	}
	for _, o := range s[kind].Items {
		if o.GetLabels()[applyset.PartOfLabel] == id {
			namespaces = append(namespaces, o.GetNamespace())
		}
	}
	return namespaces
}
