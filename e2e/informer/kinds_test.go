package informer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/informer"
)

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

func TestCRDAbsentInstalledChangedDeletedAndRecreated(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns, widget := plane.Namespace(t), newCustom(plane)
	server, kind := widget.client("v1", ns), widget.kind("v1")
	registry := run(t, plane.Admin.Config)
	mirrors := []*mirror{
		follow(t, registry, informer.Target{Kind: kind, Namespace: ns}),
		follow(t, registry, informer.Target{Resource: kind.GroupVersion().WithResource("widgets"), Namespace: ns}),
	}
	absent := func() {
		for _, m := range mirrors {
			m.fails(informer.NotServed)
		}
	}
	present := func(name string, count int) {
		put(t, server, kind, name)
		for _, m := range mirrors {
			m.equals(server, count)
		}
	}
	absent()
	widget.install(t)
	present("first", 1)

	widget.install(t, func(spec object) { spec["names"].(object)["shortNames"] = []any{"wdg"} })
	present("second", 2)

	widget.uninstall(t)
	absent()
	widget.install(t)
	present("first", 1)
}

func TestVersionlessWatchMovesToAServedVersion(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns, widget := plane.Namespace(t), newCustom(plane)
	widget.install(t)
	put(t, widget.client("v1", ns), widget.kind("v1"), "a")
	m := follow(t, run(t, plane.Admin.Config), informer.Target{Kind: widget.kind(""), Namespace: ns})
	eventually(t, func() error { _, err := m.Get(ns, "a"); return err })

	u, err := m.Get(ns, "a")
	must(t, err)
	withdrawn, left := 1, "v1"
	if u.GroupVersionKind().Version == "v1" { // discovery did not show v2 yet
		withdrawn, left = 0, "v2"
	}
	widget.install(t, func(spec object) { spec["versions"].([]any)[withdrawn].(object)["served"] = false })
	m.equals(widget.client(left, ns), 1)
}

func TestVersionlessLookupFindsANewKindInAKnownGroup(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	widget, registry := newCustom(plane), run(t, plane.Admin.Config)
	gadget := custom{plane, widget.group, "Gadget"}
	for _, c := range []custom{widget, gadget} {
		if _, err := registry.Lookup(t.Context(), c.kind("")); !meta.IsNoMatchError(err) {
			t.Fatalf("%s before its CRD: %v", c.name, err)
		}
		c.install(t)
		eventually(t, func() error {
			mapping, err := registry.Lookup(t.Context(), c.kind(""))
			if err == nil && mapping.Resource.Resource != c.plural() {
				t.Fatalf("%s maps to %v", c.name, mapping.Resource)
			}
			return err
		})
	}
}

// breakGroup routes version v1 of a group to a Service that does not exist.
func breakGroup(t testing.TB, plane *controlplane.Plane, group string) (mend func()) {
	t.Helper()
	client := admin(plane).Resource(apiServices)
	must(t, apply(client, object{"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": object{"name": "v1." + group},
		"spec": object{"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
			"insecureSkipTLSVerify": true, "service": object{"namespace": "default", "name": "absent"}}}))
	return func() { remove(t, client, "v1."+group) }
}

func TestUnavailableAPIService(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns, widget := plane.Namespace(t), newCustom(plane)
	mend := breakGroup(t, plane, widget.group)
	registry := run(t, plane.Admin.Config)
	m := follow(t, registry, informer.Target{Kind: widget.kind("v1"), Namespace: ns})
	m.fails(informer.Unavailable, widget.group)
	eventually(t, func() error {
		if _, err := registry.Lookup(t.Context(), widget.kind("")); !apierrors.IsServiceUnavailable(err) || meta.IsNoMatchError(err) {
			return fmt.Errorf("want a failure of discovery, have: %w", err)
		}
		return nil
	})
	_, err := registry.Lookup(t.Context(), schema.GroupVersionKind{Group: "apps", Kind: "Deployment"})
	must(t, err)

	mend()
	widget.install(t)
	put(t, widget.client("v1", ns), widget.kind("v1"), "a")
	m.equals(widget.client("v1", ns), 1)
}

func TestWatchAllFollowsKindsAndNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns, widget, broken := plane.Namespace(t), newCustom(plane), newCustom(plane)
	put(t, admin(plane).Resource(configMaps).Namespace(ns), configMap, "settings")
	user := plane.User(t, controlplane.Rule("list,watch", "", "configmaps"), controlplane.Rule("list,watch", widget.group, "*"),
		controlplane.Rule("list,watch", crds.Group, "*"), controlplane.Rule("list,watch", apiServices.Group, "*"))
	events := newMirror(t)
	cluster, err := run(t, user.Config).WatchAll(informer.ClusterOptions{
		Namespaces: []string{ns},
		Include: func(gk schema.GroupKind) bool {
			return gk.Group == widget.group || gk.Group == "" && slices.Contains([]string{"ConfigMap", "Secret", "Binding", "Node"}, gk.Kind)
		},
		WatchOptions: informer.WatchOptions{OnEvent: events.onEvent, Indexes: map[string]func(*unstructured.Unstructured) []string{
			"kind": func(u *unstructured.Unstructured) []string { return []string{u.GetKind()} },
		}},
	})
	must(t, err)
	shows := func(want string) {
		t.Helper()
		eventually(t, func() error {
			objects, missing := cluster.List()
			var have []string
			for _, u := range objects {
				have = append(have, u.GetName())
			}
			for _, h := range missing { // other tests break groups too
				if slices.Contains([]string{"", "*", widget.group, broken.group}, h.Target.Kind.Group) {
					have = append(have, h.Target.Kind.Kind+":"+string(h.Cause))
				}
			}
			if strings.Join(have, " ") != want || len(events.seen()) != len(objects) {
				return fmt.Errorf("have %q and events for %d, want %q", have, len(events.seen()), want)
			}
			return nil
		})
	}
	shows("settings Secret:Forbidden")

	mend := breakGroup(t, plane, broken.group)
	shows("settings *:Unavailable Secret:Forbidden")
	widget.install(t)
	put(t, widget.client("v1", ns), widget.kind("v1"), "widget")
	shows("settings widget *:Unavailable Secret:Forbidden")
	if found, _, err := cluster.ByIndex("kind", "Widget"); err != nil || len(found) != 1 {
		t.Errorf("by index: %v, %v", found, err)
	}
	gk := widget.kind("").GroupKind()
	_, err = cluster.Get(gk, ns, "widget")
	must(t, err)
	if _, err := cluster.Get(gk, ns, "other"); !apierrors.IsNotFound(err) {
		t.Errorf("an absent object: %v", err)
	}
	if _, err := cluster.Get(gk, "unwatched", "other"); err == nil || apierrors.IsNotFound(err) {
		t.Errorf("an unwatched namespace: %v", err)
	}

	// Withdrawn versions send no deletions of their own.
	widget.install(t, func(spec object) {
		for _, version := range spec["versions"].([]any) {
			version.(object)["served"] = false
		}
	})
	mend()
	plane.Grant(t, user, ns, controlplane.Rule("list,watch", "", "secrets"))
	shows("settings")

	cluster.Release()
	if objects, missing := cluster.List(); len(objects) != 0 || len(missing) == 0 {
		t.Errorf("after Release: %d objects, %d missing", len(objects), len(missing))
	}
}
