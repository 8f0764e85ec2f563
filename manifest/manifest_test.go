package manifest

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

func check(t *testing.T, docs []Document, want ...string) {
	t.Helper()
	var got []string
	for _, doc := range docs {
		if doc.Err != nil {
			got = append(got, doc.Err.Error())
		} else {
			got = append(got, fmt.Sprintf("%s:%d %s %s", doc.File, doc.Line, doc.Object.GetAPIVersion(), doc.Object.GetKind()))
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestListsAndFaults(t *testing.T) {
	check(t, Read("f", []byte(`kind: List
items:
- {apiVersion: v1, kind: Pod}
- text
- {apiVersion: apps/v1, kind: DeploymentList, items: [{}]}
- {apiVersion: a.b/v1, kind: AllowList, metadata: {name: a}, items: [1]}
- {kind: Pod}
- {apiVersion: v1}
- {kind: List, items: 1}
- {kind: List}
- {apiVersion: v1, kind: Pod, metadata: {name: 1}}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {version: 1.0}
`)),
		"f:3 v1 Pod",
		"f:4: not a Kubernetes object: want a map with apiVersion and kind",
		"f:5 apps/v1 Deployment",
		"f:6 a.b/v1 AllowList",
		"f:7: apiVersion is missing or not of the form group/version",
		"f:8: kind is missing or not a string",
		"f:9: items is not a list",
		"f:11: metadata.name is not a string: quote it",
		`f:15: metadata.labels["version"] is not a string: quote it`)
}

func TestReadFS(t *testing.T) {
	pod := &fstest.MapFile{Data: []byte(`{"apiVersion": "v1", "kind": "Pod"}`)}
	fsys := fstest.MapFS{"d/b.YML": pod, "d/a/x.json": pod, "d/c.txt": pod, "d/.git/x.yaml": pod, "d/._b.yaml": pod}
	check(t, ReadFS(fsys, "./d/"), "d/a/x.json:1 v1 Pod", "d/b.YML:1 v1 Pod")
	check(t, ReadFS(fsys, "d/c.txt"), "d/c.txt:1 v1 Pod")
	check(t, ReadFS(fsys, "absent"), "open absent: file does not exist")
}
