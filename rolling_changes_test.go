package bulkhead_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/clustertest"
)

func (w *world) rollsOut(text string) {
	w.t.Helper()
	w.apply(definition("Gadget", anything))
	w.run(text)
	w.setApp("p", `{names: [a, b, c], v: "1"}`)
	w.until(w.members("a b c", "1 1 1"))
	w.comesUp("1", "a", "b", "c")
	w.until(w.ready("p"))
}

func TestARollingNodeChangesItsKind(t *testing.T) {
	story(t, func(w *world) {
		w.rollsOut(rolling("template", 1))
		w.run(`resources:
- {id: members, forEach: [{name: "${schema.spec.names}"}], rolling: {}, readyWhen: ["${has(each.data.up)}"],
    template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${name}"}, data: {v: "${schema.spec.v}"}}}`)
		w.until(w.alive("ConfigMap a"), w.alive("ConfigMap b"), w.alive("ConfigMap c"))
		w.still(w.members("a b c", "1 1 1"))
		for _, name := range []string{"a", "b", "c"} {
			w.patch("ConfigMap "+name, `{data: {up: "yes"}}`)
		}
		w.until(w.ready("p"), w.members("a b c", "- - -"))
	})
}

func TestAPatchBecomesARollingTemplate(t *testing.T) {
	story(t, func(w *world) {
		w.share("input")
		w.run(entry)
		w.setApp("p", `{v: one}`)
		w.until(w.ready("p"))
		w.run(`resources:
- {id: entry, forEach: [{name: "${['a']}"}], rolling: {}, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${name}"}}}`)
		w.until(w.alive("ConfigMap a"), w.has("ConfigMap input", "data", "map[v:given]"), w.ready("p"))
	})
}

func TestARollIsPausedAndThenDeleted(t *testing.T) {
	story(t, func(w *world) {
		w.rollsOut(rolling("template", 1))
		w.setApp("p", `{names: [a, b, c], v: "2"}`)
		w.until(w.members("a b c", "2 1 1"))
		w.pause("p", "true")
		w.until(w.says("p", "reason:Paused"))
		w.comesUp("2", "a")
		w.still(w.members("a b c", "2 1 1"))
		w.pause("p", "false")
		w.settlesAt(w.members("a b c", "2 2 1"))
		w.delete("App p")
		w.until(w.gone("App p"), w.members("a b c", "- - -"))
	})
}

func TestARollGoesOnUnderANewID(t *testing.T) {
	story(t, func(w *world) {
		w.rollsOut(rolling("template", 1))
		w.setApp("p", `{names: [a, b, c], v: "2"}`)
		w.until(w.members("a b c", "2 1 1"))
		w.run(strings.Replace(rolling("template", 1), "id: members", "id: replicas", 1))
		w.still(w.members("a b c", "2 1 1"))
		w.comesUp("2", "a")
		w.settlesAt(w.members("a b c", "2 2 1"))
	})
}

func TestMembersGoInTurnWhenSwitchedOff(t *testing.T) {
	story(t, func(w *world) {
		w.rollsOut(rolling("template", 1) + "\n  includeWhen: [\"${has(schema.spec.v)}\"]")
		w.patch("Gadget c", `{metadata: {finalizers: [story.test/drain]}}`)
		w.setApp("p", `{names: [a, b, c]}`)
		w.until(w.says("p", "reason:Waiting", "is still to be removed"))
		w.still(w.alive("Gadget a"), w.alive("Gadget b"))
		w.patch("Gadget c", `{metadata: {finalizers: null}}`)
		w.until(w.ready("p"), w.members("a b c", "- - -"))
	})
}

func TestRollingPatchesComeOffInTurnWhenSwitchedOff(t *testing.T) {
	story(t, func(w *world) {
		w.apply(definition("Gadget", anything))
		for _, name := range []string{"a", "b"} {
			w.apply(`{apiVersion: NS.test/v1, kind: Gadget, metadata: {name: ` + name + `, namespace: NS}, spec: {size: 1}, status: {v: "1"}}`)
		}
		g := w.start(w.parse(rolling("patch", 1) + "\n  optional: true\n  includeWhen: [\"${has(schema.spec.v)}\"]"))
		w.setApp("p", `{names: [a, absent, b], v: "1"}`)
		w.until(w.ready("p"), w.members("a absent b", "1 - 1"))
		w.setApp("p", `{names: [a, absent, b]}`)
		w.settlesAt(w.members("a b", "1 0"))
		w.now(w.says("p", "reason:Waiting", "Gadget.NS.test NS/a", "still to come off"))
		w.silent()
		w.restart(g)
		w.comesUp("", "b")
		w.until(w.members("a b", "0 0"), w.ready("p"), w.has("App p", "metadata.annotations.bulkhead/ledger", "<nil>"))
	})
}

func TestRollingPatchesStayOnUnderANewID(t *testing.T) {
	for v, want := range map[string]string{"1": "1 1 1", "2": "2 1 1"} {
		t.Run(want, func(t *testing.T) {
			story(t, func(w *world) {
				w.apply(definition("Gadget", anything))
				for _, name := range []string{"a", "b", "c"} {
					w.apply(`{apiVersion: NS.test/v1, kind: Gadget, metadata: {name: ` + name + `, namespace: NS}, spec: {size: 1}, status: {v: "1"}}`)
				}
				w.run(rolling("patch", 1))
				w.setApp("p", `{names: [a, b, c], v: "1"}`)
				w.until(w.ready("p"))
				w.stop()
				w.setApp("p", `{names: [a, b, c], v: "`+v+`"}`)
				w.comesUp("down", "a")
				w.run(strings.Replace(rolling("patch", 1), "id: members", "id: replicas", 1))
				w.settlesAt(w.members("a b c", want))
				w.now(w.has("Gadget b", "metadata.generation", "2"), w.has("Gadget c", "metadata.generation", "2"))
				for _, name := range []string{"a", "b", "c"} {
					w.within(5*time.Minute, w.members(name, v))
					w.comesUp(v, name)
				}
				w.within(5*time.Minute, w.ready("p"), w.members("a b c", v+" "+v+" "+v), func() error {
					return holds(!strings.Contains(w.ledger(), "members"), "the ledger is %s", w.ledger())()
				})
			})
		})
	}
}

func TestExploreRollingPatches(t *testing.T) {
	gadgets := player{schema.GroupVersionResource{Group: "apps.test", Version: "v1", Resource: "gadgets"}, func(gadget *unstructured.Unstructured) string {
		if spec, status := gadgetVersions(gadget); spec != status {
			return `{v: "` + spec + `"}`
		}
		return ""
	}}
	text := rolling("patch", 1) + "\n  includeWhen: [\"${has(schema.spec.v)}\"]"
	exploreWith(t, parse(t, strings.ReplaceAll(text, "NS", "apps")), clustertest.Scenario{
		Runs: 40,
		Setup: func(c *clustertest.Cluster) {
			c.Apply(strings.ReplaceAll(definition("Gadget", anything), "NS", "apps"))
			for _, name := range []string{"a", "b", "c"} {
				c.Apply(`{apiVersion: apps.test/v1, kind: Gadget, metadata: {name: ` + name + `}, spec: {size: 1}, status: {v: ""}}`)
			}
		},
		Steps: []step{setSpec(`{names: [a, b, c], v: "1"}`), setSpec(`{names: [a, b], v: "2"}`), setSpec(`{names: [a, b]}`)},
		Invariant: func(c *clustertest.Cluster) error {
			down := slices.DeleteFunc(c.List("Gadget"), func(gadget *unstructured.Unstructured) bool {
				spec, status := gadgetVersions(gadget)
				return spec == status
			})
			return holds(len(down) <= 1, "%d targets are down", len(down))()
		},
	}, gadgets)
}
