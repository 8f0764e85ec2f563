package clustertest_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/bulkhead/bulkhead/clustertest"
)

// failures is a Reporter that lets the test go on.
type failures []string

func (f *failures) Fatal(args ...any) { *f = append(*f, fmt.Sprint(args...)) }

func (f *failures) expect(t *testing.T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if len(*f) != 1 || !strings.Contains((*f)[0], part) {
			t.Errorf("got failures %q, want one with %q", *f, part)
		}
	}
	*f = nil
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func crd(group, version string) string {
	return fmt.Sprintf(`
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: databases.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Database, plural: databases}
  versions:
  - {name: v1, served: true, storage: true, %[2]s schema: {openAPIV3Schema: {type: object, properties: {status: {type: object, properties: {host: {type: string}}}}}}}
---
`, group, version)
}

func TestLoadPutsWhatOthersNeedFirst(t *testing.T) {
	c := clustertest.New(t)
	objects := c.LoadFS(fstest.MapFS{
		"a.yaml":     {Data: []byte("{apiVersion: a.test/v1, kind: Database, metadata: {name: db, namespace: shop, uid: stale, resourceVersion: '7'}, status: {host: h}}")},
		"b.json":     {Data: []byte(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}`)},
		"c/crd.yaml": {Data: []byte(crd("a.test", "subresources: {status: {}},"))},
	}, ".")
	equal(t, len(objects), 3)
	equal(t, objects[0].Object["status"], map[string]any{"host": "h"})
	equal(t, c.List("databases.a.test"), objects[:1])
	equal(t, c.Get("namespace", "shop"), objects[1])

	c.Delete("Namespace", "shop")
	equal(t, c.Exists("Database", "shop/db"), false)
	equal(t, c.Exists("Namespace", "shop"), false)
	equal(t, len(c.Requests()), 0)
}

func TestANamespaceWaitsForItsContents(t *testing.T) {
	c := clustertest.New(t)
	c.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n---\n{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: shop, finalizers: [a.test/f]}}")
	c.Delete("Namespace", "shop")
	equal(t, c.Exists("Namespace", "shop"), true)
	c.Patch("Secret", "shop/s", "metadata: {finalizers: null}")
	equal(t, c.Exists("Namespace", "shop"), false)
}

func TestSetStatus(t *testing.T) {
	c := clustertest.New(t)
	c.Load("testdata")
	c.Patch("Deployment", "web", "spec: {replicas: 3}")
	c.SetStatus("Deployment", "web", "replicas: 3")
	c.SetStatus("Deployment", "web", `{"readyReplicas": 1}`)
	equal(t, c.Get("Deployment", "web").Object["status"], map[string]any{"replicas": int64(3), "readyReplicas": int64(1), "observedGeneration": int64(2)})
	c.SetStatus("Deployment", "web", "{observedGeneration: 1, readyReplicas: null}")
	equal(t, c.Get("Deployment", "web").Object["status"], map[string]any{"replicas": int64(3), "observedGeneration": int64(1)})

	for group, subresources := range map[string]string{"a.test": "subresources: {status: {}},", "b.test": ""} {
		c.Apply(crd(group, subresources) + "{apiVersion: " + group + "/v1, kind: Database, metadata: {name: db}}")
		c.SetStatus("Database."+group, "db", "host: h")
		equal(t, c.Get("Database."+group, "db").Object["status"], map[string]any{"host": "h"})
	}
}

func TestMistakesAreReported(t *testing.T) {
	var failed failures
	c := clustertest.New(&failed)
	defer c.Close()
	c.Load("testdata/web.yaml")
	c.Apply(crd("a.test", "") + crd("b.test", ""))
	equal(t, len(failed), 0)
	for want, mistake := range map[string]func(){
		`serves no kind "Deploymnet"`:                   func() { c.Forbid("Deploymnet")() },
		`unknown verb "apply"`:                          func() { c.Hang("Deployment", "apply") },
		`has no subresource "status"`:                   func() { c.Forbid("ConfigMap/status") },
		"write Database.a.test or Database.b.test":      func() { c.Lag("Database") },
		"a Namespace has no namespace":                  func() { c.Reject("Namespace", "a/b", "no") },
		`is not of the form`:                            func() { c.Get("Secret", "a/") },
		`get Secret s: secrets "s" not found`:           func() { c.Get("Secret", "s") },
		`unknown field "status.redyReplicas"`:           func() { c.SetStatus("Deployment", "web", "redyReplicas: 1") },
		"want one YAML or JSON map":                     func() { c.SetStatus("Deployment", "web", "ready") },
		"use SetStatus":                                 func() { c.Patch("Deployment", "web", "status: {replicas: 1}") },
		"line 2: duplicate key":                         func() { c.Apply("a: 1\na: 2") },
		"text:2: Gadget g: the cluster does not serve":  func() { c.Apply("\n{apiVersion: a.test/v1, kind: Gadget, metadata: {name: g}}") },
		"load [testdata/absent.yaml]: stat absent.yaml": func() { c.Load("testdata/absent.yaml") },
		"holds no objects":                              func() { c.LoadFS(fstest.MapFS{"notes.txt": {}}, ".") },
		"Wrap needs a config":                           func() { clustertest.Wrap(&failed, nil) },
	} {
		mistake()
		failed.expect(t, want)
	}
}

func TestRequests(t *testing.T) {
	c := clustertest.New(t)
	c.Load("testdata")
	client := kubernetes.NewForConfigOrDie(c.Config())
	deployments, ctx := client.AppsV1().Deployments("default"), t.Context()
	c.Forbid("Deployment/status")

	_, _ = client.Discovery().ServerResourcesForGroupVersion("apps/v1")
	list, err := deployments.List(ctx, metav1.ListOptions{})
	must(t, err)
	_, _ = deployments.UpdateStatus(ctx, &list.Items[0], metav1.UpdateOptions{})
	_, _ = deployments.Create(ctx, &list.Items[0], metav1.CreateOptions{DryRun: []string{"All"}, FieldValidation: "Strict"})
	_ = deployments.Delete(ctx, "web", metav1.DeleteOptions{DryRun: []string{"All"}})
	_ = client.CoreV1().Namespaces().Delete(ctx, "absent", metav1.DeleteOptions{})

	equal(t, c.Requests().Writes().String(), "update deployments.apps/status default/web: 403\ndelete namespaces absent: 404")
	equal(t, strings.Split(c.Requests().Reads().String(), "\n"), []string{
		"get /apis/apps/v1: 200",
		"list deployments.apps in default: 200",
		"create deployments.apps default/web (dry run): 500",
		"delete deployments.apps default/web (dry run): 200",
	})
}

func TestTheCallerOwnsWhatItGets(t *testing.T) {
	c := clustertest.New(t)
	web := c.Load("testdata")[0]
	want := web.DeepCopy()
	must(t, unstructured.SetNestedField(web.Object, "changed", "spec", "template", "metadata", "labels", "app"))
	equal(t, c.Get("Deployment", "web"), want)
	equal(t, clustertest.New(t).Exists("Deployment", "web"), false)
}
