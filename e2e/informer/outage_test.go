package informer_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/informer"
)

func TestAPIServerRestart(t *testing.T) {
	t.Parallel()
	plane := controlplane.Private(t, controlplane.Options{})
	ns := plane.Namespace(t)
	server := admin(plane).Resource(configMaps).Namespace(ns)
	put(t, server, configMap, "kept")
	put(t, server, configMap, "deleted")
	registry := run(t, plane.Admin.Config)
	m := follow(t, registry, informer.Target{Kind: configMap, Namespace: ns})
	m.equals(server, 2)
	all, err := registry.WatchAll(informer.ClusterOptions{MetadataOnly: true})
	must(t, err)
	complete := func() error {
		if missing := all.Missing(); len(missing) > 0 {
			return fmt.Errorf("missing: %v", missing)
		}
		_, err := all.Get(configMap.GroupKind(), ns, "kept")
		return err
	}
	eventually(t, complete)

	must(t, plane.StopAPIServer())
	m.fails(informer.Unavailable, "connection refused")
	must(t, plane.StartAPIServer())
	remove(t, server, "deleted")
	put(t, server, configMap, "added")
	m.equals(server, 2)
	eventually(t, complete)
}

func TestExpiredVersionWithAMissedDelete(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns, widget := plane.Namespace(t), newCustom(plane)
	widget.install(t)
	server := widget.client("v1", ns)
	put(t, server, widget.kind("v1"), "kept")
	put(t, server, widget.kind("v1"), "deleted")
	cfg, wire := tap(plane.Admin.Config)
	// It stays Stale, and so tries to go on from its old version.
	registry, _ := start(t, cfg, informer.Options{Timeout: patience})
	m := follow(t, registry, informer.Target{Kind: widget.kind("v1"), Namespace: ns})
	m.equals(server, 2)
	before, err := m.List()
	must(t, err)

	wire.setDown(true)
	eventually(t, func() error {
		if h := m.Health(); h.State != informer.Stale || h.Err == nil {
			return fmt.Errorf("want Stale with an error, have %s", h)
		}
		return nil
	})
	_, err = m.Get(ns, "kept")
	must(t, err)
	if _, err := m.Get(ns, "absent"); !errors.As(err, new(*informer.UnknownError)) {
		t.Errorf("absence while stale: %v", err)
	}
	remove(t, server, "deleted")
	// A change to the CRD makes the server drop its history of the kind.
	widget.install(t, func(spec object) { spec["names"].(object)["shortNames"] = []any{"wdx"} })
	eventually(t, func() error {
		w, err := server.Watch(t.Context(), metav1.ListOptions{ResourceVersion: before.GetResourceVersion()})
		if err != nil {
			return err
		}
		defer w.Stop()
		if e := <-w.ResultChan(); e.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(e.Object)) {
			return fmt.Errorf("the old version still gives %s", e.Type)
		}
		return nil
	})

	lists := wire.count("limit=")
	wire.setDown(false)
	m.equals(server, 1)
	if wire.count("limit=") == lists {
		t.Error("recovered without a list")
	}
}

func TestRenewalsAreAllThatAnIdleWatchSends(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns := plane.Namespace(t)
	cfg, wire := tap(plane.Admin.Config)
	registry, _ := start(t, cfg, informer.Options{Renewal: time.Second, Timeout: patience})
	target := informer.Target{Kind: configMap, Namespace: ns}
	m := follow(t, registry, target)
	follow(t, registry, target)
	wire.await(t, "watch=true", 4)
	if lists, others := wire.count("limit="), wire.count("")-wire.count("/configmaps"); lists != 1 || others != 1 {
		t.Errorf("%d lists and %d look-ups, want one of each", lists, others)
	}
	if history := m.history(); !slices.Equal(history, []informer.State{informer.Healthy}) {
		t.Errorf("health went through %v", history)
	}
}
