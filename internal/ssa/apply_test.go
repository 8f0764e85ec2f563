package ssa_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/bulkhead/bulkhead/internal/fieldset"
	"github.com/bulkhead/bulkhead/internal/ssa"
	"github.com/bulkhead/bulkhead/schemas"
)

func parse(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	if err := utilyaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestApply(t *testing.T) {
	for _, c := range []struct{ name, desired, live, want string }{
		{name: "a create",
			desired: `{apiVersion: v1, kind: Service, metadata: {name: a, uid: x}, spec: {ports: [{port: 80}]}, status: {conditions: []}}`,
			want: `
apiVersion: v1
kind: Service
metadata:
  name: a
  managedFields:
  - {manager: us, operation: Apply, apiVersion: v1, fieldsType: FieldsV1,
     fieldsV1: {f:spec: {f:ports: {'k:{"port":80,"protocol":"TCP"}': {.: {}, f:port: {}}}}}}
spec: {ports: [{port: 80}]}`},
		{name: "we take one field, drop one and leave one",
			desired: `{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {taken: new}}}`,
			live: `
apiVersion: v1
kind: Pod
metadata:
  name: a
  uid: x
  labels: {taken: old, dropped: old, left: old}
  managedFields:
  - {manager: loser, operation: Update, apiVersion: v1, fieldsV1: {f:metadata: {f:labels: {f:taken: {}}}}}
  - {manager: us, operation: Apply, apiVersion: v1, time: noon, fieldsV1: {f:metadata: {f:labels: {f:dropped: {}}}}}
  - {manager: us, operation: Update, subresource: status, apiVersion: v1, fieldsV1: {f:status: {f:phase: {}}}}
status: {phase: Running}`,
			want: `
apiVersion: v1
kind: Pod
metadata:
  name: a
  uid: x
  labels: {taken: new, left: old}
  managedFields:
  - {manager: us, operation: Apply, apiVersion: v1, time: noon, fieldsV1: {f:metadata: {f:labels: {f:taken: {}}}}}
  - {manager: us, operation: Update, subresource: status, apiVersion: v1, fieldsV1: {f:status: {f:phase: {}}}}
status: {phase: Running}`},
		{name: "with no schema, and an item that fits none",
			desired: `{apiVersion: a/v1, kind: Thing, items: [{id: 2}]}`,
			live: `
apiVersion: a/v1
kind: Thing
metadata: {managedFields: [{manager: us, operation: Apply, apiVersion: a/v1, fieldsV1: {f:items: {'k:{"id":1}': {.: {}, f:id: {}}}}}]}
items: [{id: 1}, stray, {id: 3}]`,
			want: `
apiVersion: a/v1
kind: Thing
metadata: {managedFields: [{manager: us, operation: Apply, apiVersion: a/v1, fieldsV1: {f:items: {'k:{"id":2}': {.: {}, f:id: {}}}}}]}
items: [stray, {id: 3}, {id: 2}]`},
		{name: "a body that the server refuses moves no ownership",
			desired: `{apiVersion: v1, kind: Pod, metadata: {finalizers: [a, a]}}`,
			want:    `{apiVersion: v1, kind: Pod, metadata: {finalizers: [a, a]}}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			desired, live := parse(t, c.desired), parse(t, c.live)
			got, err := ssa.Apply(desired, live, "us", nil)
			if d := cmp.Diff(parse(t, c.want), got); err != nil || d != "" {
				t.Errorf("%v\n%s", err, d)
			}
			if d := cmp.Diff(parse(t, c.desired), desired) + cmp.Diff(parse(t, c.live), live); d != "" {
				t.Errorf("an argument changed:\n%s", d)
			}
		})
	}
}

// Where kube-apiserver wrote nothing, our entry is already what the apply makes it.
func TestRecordedEntries(t *testing.T) {
	const dir = "../../diff/testdata"
	crds, err := schemas.FromFiles(os.DirFS(dir))
	if err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(dir + "/cases.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range bytes.Lines(data) {
		var c struct {
			Name        string                     `json:"name"`
			Manager     string                     `json:"manager"`
			Desired     *unstructured.Unstructured `json:"desired"`
			Live        map[string]any             `json:"live"`
			ApplyWrites bool                       `json:"applyWrites"`
		}
		if err := utiljson.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		if c.ApplyWrites {
			continue
		}
		checked++
		kind, _ := crds.Kind(t.Context(), c.Desired.GroupVersionKind())
		us := fieldset.Manager{Name: c.Manager, Operation: fieldset.Apply}
		for _, live := range []map[string]any{runtime.DeepCopyJSON(c.Live), nil} {
			got, err := ssa.Apply(c.Desired.Object, live, c.Manager, kind)
			if err != nil || fieldset.Digest(got, us) != fieldset.Digest(c.Live, us) {
				t.Errorf("%s: %v\n%s", c.Name, err, cmp.Diff(c.Live["metadata"], got["metadata"]))
			}
		}
	}
	if checked < 50 {
		t.Errorf("only %d cases", checked)
	}
}
