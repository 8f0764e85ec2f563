package informer_test

import (
	"slices"
	"testing"
	"time"

	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/informer"
)

func TestForbiddenVerbIsNamedAndHeals(t *testing.T) {
	t.Parallel()
	for refused, allowed := range map[string]string{"list": "watch", "watch": "list"} {
		t.Run(refused, func(t *testing.T) {
			t.Parallel()
			plane := controlplane.Shared(t)
			ns := plane.Namespace(t)
			server := admin(plane).Resource(configMaps).Namespace(ns)
			put(t, server, configMap, "early")
			user := plane.User(t, controlplane.Rule(allowed, "", "configmaps"))
			cfg, wire := tap(user.Config)

			m := follow(t, run(t, cfg), informer.Target{Kind: configMap, Namespace: ns})
			m.fails(informer.Forbidden, "cannot "+refused+` resource "configmaps"`, `namespace "`+ns+`"`)
			wire.await(t, "/configmaps", 4)
			if lists := wire.count("limit="); refused == "watch" && lists != 1 {
				t.Errorf("%d lists while only the watch is refused, want 1", lists)
			}
			if slices.Contains(m.history(), informer.Healthy) {
				t.Errorf("was healthy without the right: %v", m.history())
			}

			remove(t, server, "early")
			put(t, server, configMap, "late")
			plane.Grant(t, user, ns, controlplane.Rule(refused, "", "configmaps"))
			m.equals(server, 1)
		})
	}
}

func TestForbiddenNamespaceLeavesTheOthers(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	open, closed := plane.Namespace(t), plane.Namespace(t)
	user, rule := plane.User(t), controlplane.Rule("list,watch", "", "configmaps")
	plane.Grant(t, user, open, rule)
	registry, server := run(t, user.Config), admin(plane).Resource(configMaps)
	bad := follow(t, registry, informer.Target{Kind: configMap, Namespace: closed})
	good := follow(t, registry, informer.Target{Kind: configMap, Namespace: open})

	bad.fails(informer.Forbidden, closed)
	put(t, server.Namespace(open), configMap, "a")
	put(t, server.Namespace(closed), configMap, "b")
	good.equals(server.Namespace(open), 1)

	plane.Grant(t, user, closed, rule)
	bad.equals(server.Namespace(closed), 1)
}

func TestRevokedRightShowsAtRenewal(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns := plane.Namespace(t)
	server := admin(plane).Resource(configMaps).Namespace(ns)
	user, rule := plane.User(t), controlplane.Rule("list,watch", "", "configmaps")
	revoke := plane.Grant(t, user, ns, rule)
	put(t, server, configMap, "deleted")
	put(t, server, configMap, "changed")
	put(t, server, configMap, "replaced")
	registry, _ := start(t, user.Config, informer.Options{Renewal: time.Second})
	m := follow(t, registry, informer.Target{Resource: configMaps, Namespace: ns})
	m.equals(server, 3)

	revoke()
	m.fails(informer.Forbidden)
	if h := m.Health(); h.LastSync.IsZero() || h.LastSync.After(h.Since) {
		t.Errorf("last sync %v, failing since %v", h.LastSync, h.Since)
	}
	remove(t, server, "deleted")
	remove(t, server, "replaced")
	for _, name := range []string{"changed", "replaced", "added"} {
		put(t, server, configMap, name)
	}
	plane.Grant(t, user, ns, rule)
	m.equals(server, 3)
}

func TestRightToOneNameIsEnough(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns := plane.Namespace(t)
	server := admin(plane).Resource(configMaps).Namespace(ns)
	put(t, server, configMap, "mine")
	rule := controlplane.Rule("list,watch", "", "configmaps")
	rule.ResourceNames = []string{"mine"}
	target := informer.Target{Kind: configMap, Namespace: ns, FieldSelector: "metadata.name=mine"}
	follow(t, run(t, plane.User(t, rule).Config), target).equals(server, 1)
}
