package diff_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/diff"
)

const webDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web}}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: main
        image: web:1
        args: [--port=8080]
        env: [{name: MODE, value: live}, {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
        ports: [{containerPort: 8080}]
        resources: {requests: {cpu: 0.5, memory: 1024Mi}}
        readinessProbe: {httpGet: {port: 8080}}
`

// BenchmarkBesideADryRun asks the same question of diff and of a server on loopback.
func BenchmarkBesideADryRun(b *testing.B) {
	c := connect(b)
	same := parse(b, webDeployment)
	same.SetNamespace(c.Namespace(b))
	live := c.mustApply(b, same)
	changed := same.DeepCopy()
	must(b, unstructured.SetNestedField(changed.Object, int64(7), "spec", "replicas"))

	compare := func(desired *unstructured.Unstructured, changes int) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				if result, err := diff.Compare(desired, live, diff.Options{Manager: "us"}); err != nil || len(result.Changes) != changes {
					b.Fatal(result, err)
				}
			}
		}
	}
	b.Run("clean", compare(same, 0))
	b.Run("drift", compare(changed, 1))
	resource := c.resource(c.kind(b, live.GroupVersionKind()), live.GetNamespace())
	b.Run("dry-run", func(b *testing.B) {
		for b.Loop() {
			_, err := resource.Apply(b.Context(), "web", changed, metav1.ApplyOptions{FieldManager: "us", Force: true, DryRun: []string{metav1.DryRunAll}})
			must(b, err)
		}
	})
}
