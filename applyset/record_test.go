package applyset

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/internal/marks"
)

func parentWith(namespace string, annotations map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Parent", "metadata": map[string]any{"name": "p", "namespace": namespace, "annotations": annotations},
	}}
}

func TestTheRecordSurvivesItsAnnotations(t *testing.T) {
	maps, roles := schema.GroupKind{Kind: "ConfigMap"}, schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
	secrets := schema.GroupKind{Kind: "Secret"}
	for _, home := range []string{"home", ""} {
		for _, orders := range []map[scope]int{
			{}, {{maps, "home"}: 2}, {{maps, "away"}: 0}, {{roles, ""}: 1},
			{{maps, "home"}: 2, {maps, "away"}: 2, {secrets, "away"}: 0, {roles, ""}: 1},
		} {
			want := record{orders, "shard=a"}
			got, err := readRecord(parentWith(home, want.annotations(RefOf(parentWith(home, nil)), "name")), "name")
			if difference := cmp.Diff(want, got, cmp.AllowUnexported(record{}, scope{})); err != nil || difference != "" {
				t.Errorf("parent in %q: %v\n%s", home, err, difference)
			}
		}
	}
}

func TestADamagedRecordErrsOnTheWideSide(t *testing.T) {
	annotations := map[string]any{marks.Kinds: "ConfigMap", marks.Namespaces: "away", marks.Record: "{not json"}
	got, err := readRecord(parentWith("home", annotations), "name")
	kind := schema.GroupKind{Kind: "ConfigMap"}
	if want := (map[scope]int{{kind, "home"}: unknownOrder, {kind, "away"}: unknownOrder}); err != nil || !cmp.Equal(want, got.orders) {
		t.Errorf("got %v, %v", got, err)
	}

	annotations[marks.Namespaces] = "../kube-system"
	if _, err := readRecord(parentWith("home", annotations), "name"); err == nil || !strings.Contains(err.Error(), "the record in its annotations") {
		t.Errorf("a path for a namespace gave %v", err)
	}
}
