package diff_test

import (
	"fmt"

	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/manifest"
)

func ExampleCompare() {
	docs := manifest.Read("pods.yaml", []byte(`
apiVersion: v1
kind: Pod
metadata: {name: web, annotations: {}}
spec:
  containers:
  - {name: main, image: "web:2", env: [], resources: {limits: {cpu: 0.5}}}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  dnsPolicy: ClusterFirst
  containers:
  - {name: main, image: "web:1", resources: {limits: {cpu: 500m}}}
  - {name: proxy, image: "proxy:1"}
`))
	desired, live := docs[0].Object, docs[1].Object

	result, err := diff.Compare(desired, live, diff.Options{Manager: "webapp"})
	if err != nil {
		fmt.Println(err)
		return
	}
	if len(result.Changes) > 0 {
		fmt.Print(result)
	}
	// Output:
	// spec.containers[name=main].image
	//   - "web:1"
	//   + "web:2"
}

func ExampleEqual() {
	type object = map[string]any
	fmt.Println(diff.Equal(object{"env": []any{}}, object{"env": nil}))
	fmt.Println(diff.Equal(object{"namespaceSelector": object{}}, object{}))
	// Output:
	// true
	// false
}
