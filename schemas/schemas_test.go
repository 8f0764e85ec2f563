package schemas_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/bulkhead/bulkhead/schemas"
)

func kindOf(t *testing.T, source schemas.Source, apiVersion, name string) *schemas.Kind {
	t.Helper()
	kind, err := source.Kind(t.Context(), schema.FromAPIVersionAndKind(apiVersion, name))
	if err != nil {
		t.Fatal(err)
	}
	return kind
}

// expect checks a summary of the schema at each path, in which * steps into a list or map.
func expect(t *testing.T, root *schemas.Schema, want map[string]string) {
	t.Helper()
	for path, summary := range want {
		s := root
		for name := range strings.SplitSeq(path, ".") {
			if name == "*" {
				s = s.Elem
			} else if s = s.Fields[name]; s == nil {
				t.Fatalf("%s: no field %s", path, name)
			}
		}
		got := fmt.Sprintf("%s %s %s %s %s", s.Type, s.Format, s.Merge, strings.Join(s.ListKeys, ","), s.Storage)
		if s.Default != nil {
			got += fmt.Sprintf(" default=%T(%[1]v)", s.Default)
		}
		if s.Open {
			got += " open"
		}
		if got = strings.Join(strings.Fields(got), " "); got != summary {
			t.Errorf("%s is %q, want %q", path, got, summary)
		}
	}
}

func TestBuiltin(t *testing.T) {
	expect(t, kindOf(t, schemas.Builtin(), "v1", "Pod").Schema, map[string]string{
		"kind":                                 "string value",
		"metadata.finalizers":                  "list granular value",
		"metadata.ownerReferences":             "list granular uid value",
		"metadata.ownerReferences.*":           "object atomic value",
		"metadata.creationTimestamp":           "string date-time value",
		"spec.nodeSelector":                    "map atomic value",
		"spec.hostNetwork":                     "boolean value",
		"spec.automountServiceAccountToken":    "boolean pointer",
		"spec.containers.*.args":               "list atomic value",
		"spec.containers.*.ports":              "list granular containerPort,protocol value",
		"spec.containers.*.ports.*.protocol":   "string value default=string(TCP)",
		"spec.containers.*.resources.limits.*": "int-or-string quantity value",
		"spec.volumes.*.emptyDir":              "object granular pointer",
	})
}

func TestBuiltinCoversClientGo(t *testing.T) {
	resources := 0
	for gvk := range scheme.Scheme.AllKnownTypes() {
		kind, err := schemas.Builtin().Kind(t.Context(), gvk)
		if errors.Is(err, schemas.ErrNotFound) {
			continue
		}
		if kind.Schema.Fields["metadata"] == nil || (kind.Resource == "") != (kind.Scope == "") {
			t.Errorf("%v is incomplete: %+v", gvk, kind)
		}
		if kind.Resource != "" {
			resources++
		}
	}
	if resources < 100 {
		t.Errorf("only %d kinds have a resource", resources)
	}
}

type tree map[string]tree

type node struct {
	Name     string `json:"name"`
	Children []node `json:"children"`
}

type thing struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Root              *node            `json:"root"`
	Tree              tree             `json:"tree"`
	Every             metav1.Duration  `json:"every"`
	Container         corev1.Container `json:"container"`
	Skipped           int              `json:"-"`
}

func (t *thing) DeepCopyObject() runtime.Object { return t }

func TestFromScheme(t *testing.T) {
	s := runtime.NewScheme()
	s.AddKnownTypeWithName(schema.FromAPIVersionAndKind("example.com/v1", "Thing"), &thing{})
	s.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Secret{})
	source := schemas.FromScheme(s)
	kind := kindOf(t, source, "example.com/v1", "Thing")
	expect(t, kind.Schema, map[string]string{
		"root.children":                   "list",
		"root.children.*.children.*.name": "string",
		"tree.*":                          "any",
		"every":                           "string duration",
		"container.env":                   "list granular name",
		"metadata.labels":                 "map granular value",
	})
	if len(kind.Schema.Fields) != 7 {
		t.Errorf("fields: %v", kind.Schema.Fields)
	}
	if kindOf(t, source, "v1", "Secret") != kindOf(t, schemas.Builtin(), "v1", "Secret") {
		t.Error("a built-in kind is not Builtin's")
	}
	if _, err := source.Kind(t.Context(), corev1.SchemeGroupVersion.WithKind("Pod")); !errors.Is(err, schemas.ErrNotFound) {
		t.Errorf("a kind outside the scheme: %v", err)
	}
}

const widgets = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata: {type: object}
          size: {type: integer, default: 3}
          port: {x-kubernetes-int-or-string: true}
          tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
          args: {type: array, items: {type: string}}
          raw: {x-kubernetes-preserve-unknown-fields: true}
          free: {type: object, additionalProperties: true}
          selector: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}
          inner: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
  - name: v2
`

func TestFromFiles(t *testing.T) {
	source, err := schemas.FromFiles(fstest.MapFS{
		"a/crd.yml": {Data: []byte("\ufeff---\napiVersion: v1\nkind: Namespace\n---\n" + strings.ReplaceAll(widgets, "\n", "\r\n"))},
		"notes.txt": {Data: []byte("{")},
	})
	if err != nil {
		t.Fatal(err)
	}
	kind := kindOf(t, source, "example.com/v1", "Widget")
	if kind.Resource != "widgets" || kind.Scope != schemas.Cluster || !kind.StatusSubresource {
		t.Errorf("got %+v", kind)
	}
	expect(t, kind.Schema, map[string]string{
		"metadata.name":       "string value",
		"size":                "integer default=int64(3)",
		"port":                "int-or-string",
		"tags":                "list granular",
		"args":                "list atomic",
		"raw":                 "any granular",
		"free.*":              "any granular",
		"selector":            "map atomic",
		"inner":               "object granular open",
		"inner.metadata.name": "string value",
	})
	if bare := kindOf(t, source, "example.com/v2", "Widget"); !bare.Schema.Open || bare.StatusSubresource {
		t.Errorf("a version with no schema: %+v", bare)
	}
}

func TestFromFilesNamesEveryFault(t *testing.T) {
	_, err := schemas.FromFiles(fstest.MapFS{
		"a.yaml": {Data: []byte(widgets + "---\n" + widgets)},
		"b.yaml": {Data: []byte("a: [\n")},
		"c.yaml": {Data: []byte(strings.Replace(widgets, "Cluster", "Global", 1))},
		"d.yaml": {Data: []byte(strings.Replace(widgets, "{type: integer, default: 3}", "integer", 1))},
	})
	for _, want := range []string{"a.yaml:26: Widget.example.com is already defined at a.yaml:1", "b.yaml:", `c.yaml:1: CustomResourceDefinition "widgets.example.com": spec.scope`, "d.yaml:1:"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q in: %v", want, err)
		}
	}
}

type failing struct{ err error }

func (f failing) Kind(context.Context, schema.GroupVersionKind) (*schemas.Kind, error) {
	return nil, f.err
}

func TestChainKeepsFailureApartFromAbsence(t *testing.T) {
	down := errors.New("down")
	chain := schemas.Chain(nil, failing{down}, schemas.Builtin())
	kindOf(t, chain, "v1", "Pod")
	if _, err := chain.Kind(t.Context(), schema.FromAPIVersionAndKind("v1", "Widget")); !errors.Is(err, down) || errors.Is(err, schemas.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}
