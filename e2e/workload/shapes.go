package workload

import (
	_ "embed"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/manifest"
)

const (
	// Namespace holds the parents and their children.
	Namespace  = "load"
	group      = "load.example.com"
	childLabel = group + "/app"
	shardLabel = group + "/shard"
)

var (
	//go:embed app.yaml
	appYAML []byte
	//go:embed crd.yaml
	crdYAML []byte

	crds        = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	definitions = schema.GroupVersionResource{Group: "kro.run", Version: "v1alpha1", Resource: "resourcegraphdefinitions"}
	parents     = schema.GroupVersionResource{Group: group, Version: "v1alpha1", Resource: "loadapps"}
	configMaps  = core("configmaps")
	secrets     = core("secrets")
	childKinds  = []schema.GroupVersionResource{
		configMaps, secrets, core("serviceaccounts"), core("services"),
		{Group: "apps", Version: "v1", Resource: "deployments"},
	}
)

type (
	object = unstructured.Unstructured
	fields = map[string]any
)

func core(resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: resource}
}

// A Shape is a ResourceGraphDefinition of the kind LoadApp, and the spec of each parent.
type Shape struct {
	Definition *unstructured.Unstructured
	Spec       map[string]any
	// Children is how many each parent has.
	Children int
}

// App has ten children of five kinds, in four levels.
func App() Shape {
	return Shape{
		Definition: manifest.Read("app.yaml", appYAML)[0].Object,
		Spec:       fields{"image": "example.invalid/app:1", "message": "first", "replicas": int64(1), "port": int64(8080)},
		Children:   10,
	}
}

// AppCRD defines the parents of [App].
func AppCRD() *unstructured.Unstructured { return manifest.Read("crd.yaml", crdYAML)[0].Object }

// Tree has n nodes, each a ConfigMap that reads the one above it in a binary tree.
func Tree(n int) Shape {
	nodes := make([]any, n)
	for i := range nodes {
		id, value := fmt.Sprint("n", i), "${schema.spec.message}"
		if i > 0 {
			value = fmt.Sprintf("${n%d.data.value}", (i-1)/2)
		}
		nodes[i] = fields{"id": id, "template": configMap(id, value)}
	}
	return Shape{define(fields{"message": "string"}, nodes...), fields{"message": "first"}, n}
}

// Collection has one node, with a ConfigMap for each of n items.
func Collection(n int) Shape {
	items := make([]any, n)
	for i := range items {
		items[i] = fields{"name": strconv.Itoa(i), "value": "first"}
	}
	node := fields{
		"id": "pages", "forEach": []any{fields{"page": "${schema.spec.items}"}},
		"template": configMap("${page.name}", "${page.value}"),
	}
	return Shape{define(fields{"items": "[]map[string]string"}, node), fields{"items": items}, n}
}

// Reader has a reference to the Secret of the parent's name, and a ConfigMap with that Secret's version.
func Reader() Shape {
	reference := fields{"id": "source", "externalRef": fields{"apiVersion": "v1", "kind": "Secret", "metadata": fields{"name": "${schema.metadata.name}"}}}
	echo := fields{"id": "echo", "template": configMap("echo", "${source.metadata.labels.version}")}
	return Shape{define(fields{"message": "string"}, reference, echo), fields{"message": "first"}, 1}
}

// Parent returns the i-th parent.
func (s Shape) Parent(i int) *unstructured.Unstructured {
	return (&object{Object: fields{
		"apiVersion": parents.GroupVersion().String(), "kind": "LoadApp",
		"metadata": fields{"name": parentName(i), "namespace": Namespace}, "spec": s.Spec,
	}}).DeepCopy()
}

// Graph returns the nodes and the status, as graph.FromData takes them.
func (s Shape) Graph() map[string]any {
	resources, _, _ := unstructured.NestedFieldNoCopy(s.Definition.Object, "spec", "resources")
	status, _, _ := unstructured.NestedFieldNoCopy(s.Definition.Object, "spec", "schema", "status")
	return fields{"resources": resources, "status": status}
}

func parentName(i int) string { return fmt.Sprintf("app-%04d", i) }

func define(spec fields, nodes ...any) *object {
	return &object{Object: fields{
		"apiVersion": definitions.GroupVersion().String(), "kind": "ResourceGraphDefinition", "metadata": fields{"name": "load-app"},
		"spec": fields{
			"schema":    fields{"group": group, "apiVersion": parents.Version, "kind": "LoadApp", "spec": spec, "status": fields{}},
			"resources": nodes,
		},
	}}
}

func configMap(suffix, value string) fields {
	const app = "${schema.metadata.name}"
	return fields{
		"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": fields{"name": app + "-" + suffix, "labels": fields{childLabel: app}},
		"data":     fields{"value": value},
	}
}
