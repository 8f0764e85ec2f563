package diff_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/examples/internal/controlplane"
	"github.com/bulkhead/bulkhead/schemas"
)

func TestBuiltinAgreesWithTheServer(t *testing.T) {
	t.Parallel()
	c := connect(t)
	_, lists, _ := c.Client().Discovery().ServerGroupsAndResources() // other tests' groups come and go
	checked := 0
	for _, list := range lists {
		for _, resource := range list.APIResources {
			if strings.Contains(resource.Name, "/") || strings.Contains(list.GroupVersion, "example.com") {
				continue
			}
			gvk := schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind)
			builtin, err := schemas.Builtin().Kind(t.Context(), gvk)
			must(t, err)
			if gvk.Kind != "Binding" { // client-go knows it only as a subresource of Pod
				agree(t, builtin, c.kind(t, gvk))
				checked++
			}
		}
	}
	if checked < 60 {
		t.Errorf("only %d kinds", checked)
	}
}

func TestFilesAgreeWithTheServer(t *testing.T) {
	t.Parallel()
	c := connect(t)
	files, err := schemas.FromFiles(os.DirFS(recordedDir))
	must(t, err)
	for _, name := range []string{"Widget", "Gadget"} {
		gvk := schema.FromAPIVersionAndKind("diff.example.com/v1", name)
		kind, err := files.Kind(t.Context(), gvk)
		must(t, err)
		agree(t, kind, c.kind(t, gvk))
	}
}

func agree(t *testing.T, ours, served *schemas.Kind) {
	t.Helper()
	hasStatus := served.Schema.Fields["status"] != nil // client-go may be newer than the server
	if ours.Resource != served.Resource || ours.Scope != served.Scope || (ours.StatusSubresource && hasStatus) != served.StatusSubresource {
		t.Errorf("ours is %#v, the server's %#v", *ours, *served)
	}
	describe := func(s *schemas.Schema) string {
		if s == nil {
			return "absent"
		}
		return fmt.Sprint(s.Type, " ", s.Merge, slices.Sorted(slices.Values(s.ListKeys)), s.Default, s.Nullable, s.Open)
	}
	seen := map[*schemas.Schema]bool{}
	var walk func(path string, ours, served *schemas.Schema)
	walk = func(path string, ours, served *schemas.Schema) {
		if served == nil || seen[served] {
			return
		}
		seen[served] = true
		if describe(ours) != describe(served) {
			t.Errorf("%s: ours is %s, the server's %s", path, describe(ours), describe(served))
			return
		}
		walk(path+"[*]", ours.Elem, served.Elem)
		for name, field := range served.Fields {
			walk(path+"."+name, ours.Fields[name], field)
		}
	}
	walk(ours.Kind, ours.Schema, served.Schema)
}

func crd(t *testing.T, group, properties string) *unstructured.Unstructured {
	return parse(t, fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.%s}
spec:
  group: %[1]s
  scope: Cluster
  names: {kind: Thing, plural: things}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: %s}}}
`, group, properties))
}

func TestClusterFollowsACRD(t *testing.T) {
	t.Parallel()
	c := connect(t)
	gvk := schema.GroupVersionKind{Group: controlplane.Unique("follow") + ".example.com", Version: "v1", Kind: "Thing"}
	await := func(field string) {
		t.Helper()
		controlplane.Eventually(t, time.Minute, func() error {
			kind, err := c.kinds.Kind(t.Context(), gvk)
			if field == "" && errors.Is(err, schemas.ErrNotFound) || err == nil && kind.Schema != nil && kind.Schema.Fields[field] != nil {
				return nil
			}
			return errors.Join(fmt.Errorf("waiting for %q", field), err)
		})
	}
	await("")
	c.mustApply(t, crd(t, gvk.Group, "{a: {type: string}}"))
	await("a")
	last := c.mustApply(t, crd(t, gvk.Group, "{b: {type: string}}"))
	await("b")
	must(t, c.resource(c.kind(t, last.GroupVersionKind()), "").Delete(t.Context(), last.GetName(), metav1.DeleteOptions{}))
	await("")
}

func TestACRDComparesWithAndWithoutTheClustersSchema(t *testing.T) {
	t.Parallel()
	c := connect(t)
	group := controlplane.Unique("compare") + ".example.com"
	const applied = "{a: {type: array, items: {type: string, nullable: false}}, b: {type: object, required: [], additionalProperties: {type: number, minimum: 1.0}}}"
	live := c.mustApply(t, crd(t, group, applied))
	for _, kind := range []*schemas.Kind{nil, c.kind(t, live.GroupVersionKind())} {
		for properties, changes := range map[string]int{
			applied: 0,
			strings.Replace(applied, "nullable: false", "nullable: true", 1):       1,
			strings.Replace(applied, "type: array", "type: array, default: []", 1): 1,
			strings.Replace(applied, ", minimum: 1.0", "", 1):                      1,
		} {
			result, err := diff.Compare(crd(t, group, properties), live, diff.Options{Manager: "us", Kind: kind})
			if err != nil || len(result.Changes) != changes {
				t.Errorf("%s: want %d changes: %v\n%s", properties, changes, err, result)
			}
		}
	}
}
