package main_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/examples/composition-controller/compose"
)

const (
	sample   = "sample/"
	xrd      = "CompositeResourceDefinition"
	xrdName  = "xstacks.platform.example.com"
	runtimes = "DeploymentRuntimeConfig"
)

// The steps share one controller and one cluster, and each leaves no claim behind.
func TestCompositions(t *testing.T) {
	plane := controlplane.Private(t, controlplane.Options{})
	w := &world{Cluster: clustertest.Wrap(t, plane.Admin.Config), t: t}
	w.Timeout = time.Minute
	w.start()
	w.until("the controller's CRDs are served", func() bool {
		groups, err := plane.Client().Discovery().ServerGroups()
		return err == nil && strings.Contains(groups.String(), "pkg.crossplane.io")
	})
	w.Load(sample + "platform.yaml")
	w.awaitReady(xrd, xrdName, bulkhead.ReasonReady, "")

	w.rejectedChildLosesNoPatch()
	w.restartWritesNothing()
	w.unsupportedIsRefusedAndChildrenStay()
	w.Delete("Stack", "default/shop")
	w.awaitCounts(0, 0, 0)
	w.selfNestingEnds()
	w.foreignCRDIsLeftAlone()

	t.Log("Deleting the definition removes its claims, their children and its CRDs.")
	w.Load(sample + "claim.yaml")
	w.awaitCounts(1, 2, 2)
	w.Delete(xrd, xrdName)
	w.until("all is gone", func() bool {
		return !w.Exists(xrd, xrdName) && !w.Exists("CustomResourceDefinition", xrdName) && len(w.List(runtimes)) == 0
	})
}

func (w *world) rejectedChildLosesNoPatch() {
	w.t.Log("The server rejects the nested composite at first. Its sibling's patch is saved all the same, and mends it.")
	w.Load(sample + "claim.yaml")
	w.awaitReady("Stack", "default/shop", bulkhead.ReasonReady, "")
	w.awaitCounts(1, 2, 2)
	if writes := w.Requests().Writes().String(); !strings.Contains(writes, ": 422") {
		w.t.Errorf("no write was rejected:\n%s", writes)
	}
	front, _, _ := unstructured.NestedString(w.Get("Stack", "default/shop").Object, "status", "runtime")
	w.awaitOwners(front, "sales")

	w.Patch("Stack", "shop", `{spec: {owner: "${1 + 1}"}}`)
	w.awaitOwners(front, "${1 + 1}")
	w.awaitReady("Stack", "shop", bulkhead.ReasonReady, "")
}

// awaitOwners expects the front runtime to have the claim's owner, and the worker's to have the front one.
func (w *world) awaitOwners(front, owner string) {
	w.t.Helper()
	w.until("the patches have arrived", func() bool {
		owners := map[bool]string{}
		for _, object := range w.List(runtimes) {
			owners[object.GetName() == front] = object.GetAnnotations()["example.com/owner"]
		}
		return owners[true] == owner && owners[false] == front
	})
}

func (w *world) restartWritesNothing() {
	w.t.Log("A restart writes nothing, even if the Compositions are the last to be known.")
	watches := func(resource string) func() bool {
		return func() bool { return strings.Contains(w.Requests().String(), "watch "+resource) }
	}
	// A watch that hangs for 5 s is rightly reported, so a start that slow is tried again.
	for tries, quick := 0, false; !quick && tries < 5; tries++ {
		w.awaitReady("Stack", "shop", bulkhead.ReasonReady, "")
		w.stop()
		w.ResetRequests()
		lift, began := w.Hang("Composition", "list", "watch"), time.Now()
		w.start()
		w.until("composites are watched", watches("xstacks"))
		lift()
		quick = time.Since(began) < 4*time.Second
		w.until("a composite has had a pass", watches("deploymentruntimeconfigs"))
	}
	if writes := w.Requests().Writes(); len(writes) > 0 {
		w.t.Errorf("a restart wrote:\n%s", writes)
	}
}

func (w *world) unsupportedIsRefusedAndChildrenStay() {
	w.t.Log("An unsupported field is refused by name, and the children stay.")
	w.Patch("Composition", "site", `{spec: {patchSets: []}}`)
	w.awaitReady("Composition", "site", bulkhead.ReasonNoGraph, "spec.patchSets")
	w.until("the claim says why", func() bool {
		message, _, _ := unstructured.NestedString(w.Get("Stack", "shop").Object, "status", "composite", "message")
		return strings.Contains(message, "spec.patchSets")
	})
	w.awaitReady("Composition", "worker", bulkhead.ReasonReady, "")
	w.awaitCounts(1, 2, 2)

	w.Patch("Composition", "site", `{spec: {patchSets: null}}`)
	w.awaitReady("Stack", "shop", bulkhead.ReasonReady, "")
}

func (w *world) selfNestingEnds() {
	w.t.Log("A composite waits for its Composition. One that nests itself ends at the limit.")
	w.Apply(`{apiVersion: platform.example.com/v1, kind: XStack, metadata: {name: loop}, spec: {owner: a, compositionRef: {name: loop}}}`)
	w.awaitReady("XStack", "loop", bulkhead.ReasonNoGraph, "not found")
	w.Apply(`
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata: {name: loop}
spec:
  compositeTypeRef: {apiVersion: platform.example.com/v1, kind: XStack}
  resources:
  - name: again
    base: {apiVersion: platform.example.com/v1, kind: XStack}
    patches: [{fromFieldPath: spec}]`)
	w.until("the limit is reported", func() bool {
		return slices.ContainsFunc(w.List("XStack"), func(composite *unstructured.Unstructured) bool {
			return strings.Contains(fmt.Sprint(composite.Object["status"]), "nested more than 8 deep")
		})
	})
	w.awaitCounts(0, 9, 0)
	w.Delete("XStack", "loop")
	w.awaitCounts(0, 0, 0)
}

func (w *world) foreignCRDIsLeftAlone() {
	w.t.Log("A definition cannot take a CRD that it did not make.")
	const name = "deploymentruntimeconfigs.pkg.crossplane.io"
	before := w.Get("CustomResourceDefinition", name).GetResourceVersion()
	w.Apply(`
apiVersion: apiextensions.crossplane.io/v1
kind: CompositeResourceDefinition
metadata: {name: taken}
spec:
  group: pkg.crossplane.io
  names: {kind: DeploymentRuntimeConfig, plural: deploymentruntimeconfigs}
  versions: [{name: v1beta1, served: true, referenceable: true, schema: {openAPIV3Schema: {type: object}}}]`)
	w.awaitReady(xrd, "taken", bulkhead.ReasonFailed, name)
	w.Delete(xrd, "taken")
	w.until("the definition is gone", func() bool { return !w.Exists(xrd, "taken") })
	if w.Get("CustomResourceDefinition", name).GetResourceVersion() != before {
		w.t.Error("the CRD was changed")
	}
}

type world struct {
	*clustertest.Cluster
	t    *testing.T
	stop func()
}

func (w *world) start() {
	ctx, cancel := context.WithCancel(w.t.Context())
	done := make(chan error)
	go func() { done <- compose.Run(ctx, w.Config()) }()
	w.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			w.t.Error(err)
		}
	})
	w.t.Cleanup(w.stop)
}

func (w *world) until(outcome string, holds func() bool) {
	w.t.Helper()
	w.Settle(func(context.Context) error {
		if !holds() {
			return fmt.Errorf("expected that %s", outcome)
		}
		return nil
	})
}

func (w *world) awaitReady(kind, name, reason, words string) {
	w.t.Helper()
	w.Settle(func(context.Context) error {
		object := w.Get(kind, name)
		conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
		for _, entry := range conditions {
			ready := entry.(map[string]any)
			if ready["reason"] == reason && ready["observedGeneration"] == object.GetGeneration() && strings.Contains(ready["message"].(string), words) {
				return nil
			}
		}
		return fmt.Errorf("%s %s: want %s with %q, have %v", kind, name, reason, words, object.Object["status"])
	})
}

func (w *world) awaitCounts(claims, composites, configs int) {
	w.t.Helper()
	w.Settle(func(context.Context) error {
		have := [...]int{len(w.List("Stack")), len(w.List("XStack")), len(w.List(runtimes))}
		if want := [...]int{claims, composites, configs}; have != want {
			return fmt.Errorf("claims, composites and runtime configs: want %v, have %v", want, have)
		}
		return nil
	})
}
