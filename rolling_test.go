package bulkhead_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/clustertest"
)

// rolling has members that are ready once their status says which spec they run.
func rolling(body string, maxUnavailable int) string {
	return fmt.Sprintf(`resources:
- id: members
  forEach: [{name: "${schema.spec.names}"}]
  rolling: {maxUnavailable: %d}
  readyWhen: ["${each.status.v == each.spec.?v.orValue('')}"]
  %s: {apiVersion: NS.test/v1, kind: Gadget, metadata: {name: "${name}"}, spec: {v: "${schema.spec.v}"}}`, maxUnavailable, body)
}

// members checks the versions of some Gadgets, with "-" for one that is gone and "0" for one with none.
func (w *world) members(names, want string) check {
	return func() error {
		var got []string
		for _, name := range strings.Fields(names) {
			got = append(got, strings.NewReplacer("<no object>", "-", "<nil>", "0").Replace(w.field("Gadget "+name, "spec.v")))
		}
		return holds(strings.Join(got, " ") == want, "%s are at %v, want %s", names, got, want)()
	}
}

func (w *world) comesUp(v string, names ...string) {
	for _, name := range names {
		w.setStatus("Gadget "+name, `{v: "`+v+`"}`)
	}
}

func (w *world) settlesAt(c check) {
	w.t.Helper()
	w.until(c)
	w.still(c)
}

func TestMembersChangeInTurn(t *testing.T) {
	story(t, func(w *world) {
		w.apply(definition("Gadget", anything))
		g := w.start(w.parse(rolling("template", 1)))
		w.setApp("p", `{names: [c, a, b], v: "1"}`)
		w.until(w.members("c a b", "1 1 1"))
		w.comesUp("1", "a", "b", "c")
		w.until(w.ready("p"))
		w.plans("p", `{names: [c, a, b], v: "2"}`, "3 to write", "in its turn")

		w.setApp("p", `{names: [c, a, b], v: bad}`)
		w.settlesAt(w.members("c a b", "bad 1 1"))
		w.until(w.says("p", "reason:Waiting", "Gadget NS/c", "2 of 3 are still to change"))
		w.silent()
		w.restart(g)

		w.setApp("p", `{names: [c, a, b, d], v: "2"}`) // a fix lands, and a new one is made at once
		w.settlesAt(w.members("c a b d", "2 1 1 2"))
		w.comesUp("2", "c")
		w.still(w.members("c a b d", "2 1 1 2"))
		w.comesUp("2", "d")
		w.settlesAt(w.members("c a b d", "2 2 1 2"))
		w.comesUp("2", "a")
		w.until(w.members("c a b d", "2 2 2 2"))
		w.comesUp("2", "b")
		w.until(w.ready("p"))

		for _, name := range []string{"a", "b", "d"} {
			w.patch("Gadget "+name, `{metadata: {finalizers: [story.test/drain]}}`)
		}
		w.setApp("p", `{names: [c], v: "2"}`)
		for i, name := range []string{"d", "b", "a"} {
			w.until(func() error { return holds(w.alive("Gadget "+name)() != nil, "%s is not being deleted", name)() })
			for _, later := range []string{"d", "b", "a"}[i+1:] {
				w.still(w.alive("Gadget " + later))
			}
			w.until(w.says("p", "reason:Waiting", "is still to be removed"))
			w.patch("Gadget "+name, `{metadata: {finalizers: null}}`)
		}
		w.until(w.ready("p"), w.members("c a b d", "2 - - -"))
	})
}

func TestAMemberThatCannotChangeStopsTheRest(t *testing.T) {
	story(t, func(w *world) {
		w.apply(definition("Gadget", anything))
		w.run(rolling("template", 2))
		w.setApp("p", `{names: [a, b, c], v: "1"}`)
		w.until(w.members("a b c", "1 1 1"))
		w.comesUp("1", "a", "b", "c")
		w.until(w.ready("p"))
		kind, name := w.at("Gadget a")
		lift := w.Reject(kind, name, "frozen")
		w.setApp("p", `{names: [a, b, c], v: "2"}`)
		w.settlesAt(w.members("a b c", "1 2 1"))
		lift()
		w.settlesAt(w.members("a b c", "2 2 1"))
	})
}

func TestPatchesRoll(t *testing.T) {
	story(t, func(w *world) {
		w.apply(definition("Gadget", anything))
		for _, name := range []string{"a", "b", "c"} {
			w.apply(`{apiVersion: NS.test/v1, kind: Gadget, metadata: {name: ` + name + `, namespace: NS}, spec: {size: 1}, status: {v: ""}}`)
		}
		w.run(rolling("patch", 1))
		w.setApp("p", `{names: [a, b, c], v: "1"}`)
		for i, want := range []string{"1 0 0", "1 1 0", "1 1 1"} {
			w.settlesAt(w.members("a b c", want))
			w.comesUp("1", string(rune('a'+i)))
		}
		w.until(w.ready("p"))
		w.setApp("p", `{names: [a], v: "1"}`)
		w.settlesAt(w.members("a b c", "1 1 0"))
		w.comesUp("", "c")
		w.until(w.members("a b c", "1 0 0"), func() error {
			return holds(strings.Count(w.ledger(), `"name"`) == 1, "the ledger is %s", w.ledger())()
		})
	})
}

func gadgetVersions(gadget *unstructured.Unstructured) (spec, status string) {
	spec, _, _ = unstructured.NestedString(gadget.Object, "spec", "v")
	status, _, _ = unstructured.NestedString(gadget.Object, "status", "v")
	return spec, status
}

func TestExploreARollingChange(t *testing.T) {
	gadgets := player{schema.GroupVersionResource{Group: "apps.test", Version: "v1", Resource: "gadgets"}, func(gadget *unstructured.Unstructured) string {
		if spec, status := gadgetVersions(gadget); spec != status {
			return `{v: "` + spec + `"}`
		}
		return ""
	}}
	exploreWith(t, parse(t, strings.ReplaceAll(rolling("template", 1), "NS", "apps")), clustertest.Scenario{
		Runs: 60,
		Setup: func(c *clustertest.Cluster) {
			c.Apply(strings.ReplaceAll(definition("Gadget", anything), "NS", "apps"))
		},
		Steps: []step{setSpec(`{names: [a, b, c], v: "1"}`), setSpec(`{names: [a, b, c], v: "2"}`), setSpec(`{names: [a, b], v: "3"}`)},
		Invariant: func(c *clustertest.Cluster) error {
			down := slices.DeleteFunc(c.List("Gadget"), func(gadget *unstructured.Unstructured) bool {
				spec, status := gadgetVersions(gadget)
				return status == "" || spec == status
			})
			return holds(len(down) <= 1, "%d members are down", len(down))()
		},
	}, gadgets)
}

func TestAChildIsDeletedAsItsPolicySays(t *testing.T) {
	for policy, finalizer := range map[string]string{"Foreground": "[foregroundDeletion]", "Orphan": "[orphan]"} {
		t.Run(policy, func(t *testing.T) {
			story(t, func(w *world) {
				w.run(`resources:
- {id: base, template: {apiVersion: v1, kind: Secret, metadata: {name: base}}}
- {id: set, dependsOn: [base], policy: {recreate: true, propagation: ` + policy + `}, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: set},
    immutable: true, data: {v: "${schema.spec.v}"}}}`)
				w.setApp("p", `{v: one}`)
				w.until(w.ready("p"))
				startPod := func() {
					w.apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: pod, namespace: NS, ownerReferences: [
  {apiVersion: v1, kind: ConfigMap, name: set, uid: %s, blockOwnerDeletion: true}]}}`, w.get("ConfigMap set").GetUID()))
				}
				startPod()
				collect := func() { // as the garbage collector does once it has seen to the dependents
					w.until(w.has("ConfigMap set", "metadata.finalizers", finalizer))
					w.still(w.alive("Secret base"))
					w.patch("ConfigMap set", `{metadata: {finalizers: null}}`)
				}
				w.setApp("p", `{v: two}`)
				collect()
				w.until(w.ready("p"), w.has("ConfigMap set", "data.v", "two"))
				startPod()
				w.delete("App p")
				collect()
				w.until(w.gone("App p"), w.gone("Secret base"))
			})
		})
	}
}

func TestExploreARecreateAroundPods(t *testing.T) {
	startPod := func(c *clustertest.Cluster) {
		owner := c.Get("ConfigMap", "set")
		c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: pod, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: set, uid: %s}]}}`, owner.GetUID()))
	}
	exploreWith(t, parse(t, `resources:
- {id: set, policy: {recreate: true, propagation: Orphan}, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: set}, immutable: true, data: {v: "${schema.spec.v}"}}}`),
		clustertest.Scenario{
			Runs: 30, Parallel: true, Ignore: []string{"Secret metadata.ownerReferences"},
			Steps: []step{setSpec(`{v: one}`), startPod, setSpec(`{v: two}`)},
		})
}
