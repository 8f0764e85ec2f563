package informer_test

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/informer"
)

func TestSelectorKeepsOthersOutAndAnObjectThatLeavesIsDeleted(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns := plane.Namespace(t)
	server := admin(plane).Resource(configMaps).Namespace(ns)
	for _, name := range []string{"a", "b", "unrelated"} {
		put(t, server, configMap, name)
	}
	patch(t, server, "unrelated", `{"metadata":{"labels":null}}`)
	m := follow(t, run(t, plane.Admin.Config), informer.Target{Kind: configMap, Namespace: ns, LabelSelector: "app=web"})
	m.equals(server, 2)
	patch(t, server, "a", `{"metadata":{"labels":null}}`)
	m.equals(server, 1)
	if _, err := m.Get(ns, "a"); !apierrors.IsNotFound(err) {
		t.Errorf("an object that left: %v", err)
	}
}

func TestMetadataOnly(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns := plane.Namespace(t)
	server, registry := admin(plane).Resource(configMaps).Namespace(ns), run(t, plane.Admin.Config)
	watched := follow(t, registry, informer.Target{Kind: configMap, Namespace: ns, MetadataOnly: true})
	must(t, watched.WaitHealthy(t.Context()))
	must(t, apply(server, object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": object{"name": "a"}, "data": object{"k": "v"}}))
	listed := follow(t, registry, informer.Target{Resource: configMaps, Namespace: ns, MetadataOnly: true})
	for kind, m := range map[string]*mirror{"ConfigMap": watched, "PartialObjectMetadata": listed} {
		eventually(t, func() error {
			u, err := m.Get(ns, "a")
			if err == nil && (u.GetKind() != kind || u.Object["data"] != nil || len(u.GetManagedFields()) == 0) {
				t.Fatalf("want the metadata of a %s, have %v", kind, u)
			}
			return err
		})
	}
}

func TestNamespaceIsIgnoredForAClusterScopedKind(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns := plane.Namespace(t)
	m := follow(t, run(t, plane.Admin.Config), informer.Target{Kind: schema.GroupVersionKind{Kind: "Namespace"}, Namespace: "any"})
	eventually(t, func() error { _, err := m.Get("any", ns); return err })
}

func TestTargetsThatTheServerRejects(t *testing.T) {
	t.Parallel()
	registry := run(t, controlplane.Shared(t).Admin.Config)
	follow(t, registry, informer.Target{Kind: configMap, FieldSelector: "data.k=v"}).fails(informer.Invalid, "data.k")
	follow(t, registry, informer.Target{Kind: schema.GroupVersionKind{Version: "v1", Kind: "Binding"}, Namespace: "default"}).fails(informer.NotServed)
}

func TestHandlersThatPanicOrBlockHarmNoOther(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns := plane.Namespace(t)
	server, target := admin(plane).Resource(configMaps).Namespace(ns), informer.Target{Kind: configMap, Namespace: ns}
	panics := make(chan error, 10)
	registry, _ := start(t, plane.Admin.Config, informer.Options{OnPanic: func(err error) { panics <- err }})
	_, err := registry.Watch(target, informer.WatchOptions{OnEvent: func(e informer.Event) { panic("about " + e.Object.GetName()) }})
	must(t, err)
	slow, gate := newMirror(t), make(chan struct{})
	slow.Lease, err = registry.Watch(target, informer.WatchOptions{OnEvent: func(e informer.Event) {
		<-gate
		slow.onEvent(e)
	}})
	must(t, err)
	sound := follow(t, registry, target)

	for i, name := range []string{"a", "b"} {
		put(t, server, configMap, name)
		sound.equals(server, i+1)
		if err := <-panics; !strings.Contains(err.Error(), "OnEvent panicked: about "+name) {
			t.Errorf("reported %v", err)
		}
	}
	close(gate)
	slow.equals(server, 2)
}

func TestANewHandlerTakesOverOnAFailingWatch(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns, widget := plane.Namespace(t), newCustom(plane)
	registry, target := run(t, plane.Admin.Config), informer.Target{Kind: widget.kind("v1"), Namespace: ns}
	first := follow(t, registry, target)
	first.fails(informer.NotServed)
	second := follow(t, registry, target)
	first.Release()
	first.Release()

	widget.install(t)
	put(t, widget.client("v1", ns), widget.kind("v1"), "a")
	second.equals(widget.client("v1", ns), 1)
	first.fails(informer.Stopped)
	if len(first.seen()) != 0 {
		t.Error("a released lease still gets events")
	}

	second.Release()
	if left := registry.Health(); len(left) != 0 {
		t.Errorf("watches left: %v", left)
	}
}
